import { Cluster } from "ioredis";

const TTL_S = 3600;
const nodes = process.env.REDIS_NODES.split(",").map((address) => {
  const [host, port] = address.split(":");
  return { host, port: Number(port) };
});
const redis = new Cluster(nodes, { redisOptions: { password: process.env.REDIS_PASSWORD } });
redis.on("error", console.error);
await redis.ping();

const keyOf = (name) => `profile:${name}`;

// The bug: a fill that is overtaken by an invalidation puts the old row back.
const plain = {
  get: (name) => redis.get(keyOf(name)),
  fill: ({ name, bio }) => redis.set(keyOf(name), bio, "EX", TTL_S),
  invalidate: ({ name }) => redis.del(keyOf(name)),
};

// The fix: an invalidation leaves the row's version behind, and older fills are refused.
redis.defineCommand("advance", {
  numberOfKeys: 1,
  lua: `
    local version, bio = ARGV[1], ARGV[2]
    if tonumber(version) < tonumber(redis.call('hget', KEYS[1], 'version') or 0) then return end
    redis.call('del', KEYS[1])
    redis.call('hset', KEYS[1], 'version', version)
    if bio then redis.call('hset', KEYS[1], 'bio', bio) end
    redis.call('expire', KEYS[1], ${TTL_S})`,
});
const versioned = {
  get: (name) => redis.hget(keyOf(name), "bio"),
  fill: ({ name, version, bio }) => redis.advance(keyOf(name), version, bio),
  invalidate: ({ name, version }) => redis.advance(keyOf(name), version),
};

export const cache = { plain, versioned }[process.env.CACHE_FILLS];
