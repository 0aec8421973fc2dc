import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import pg from "pg";
import { cache } from "./cache.js";

function pool(connectionString, max) {
  return new pg.Pool({ connectionString, max }).on("error", console.error);
}
const primary = pool(process.env.DATABASE_URL, 10);
const replica = pool(process.env.REPLICA_URL, 30);

async function read(name) {
  const bio = await cache.get(name);
  if (bio !== null) return [200, { profile: { name, bio } }];
  const { rows } = await replica.query("select name, bio, version from profiles where name = $1", [name]);
  if (!rows.length) return [404, { error: "no such profile" }];
  await cache.fill(rows[0]);
  return [200, { profile: { name, bio: rows[0].bio } }];
}

async function write(name, { bio }) {
  await primary.query(
    "insert into profiles (name, bio) values ($1, $2) on conflict (name) do update set bio = $2",
    [name, bio],
  );
  return [200, { profile: { name, bio } }];
}

async function route(request) {
  if (request.url === "/health") return [200, {}];
  const name = request.url.match(/^\/profiles\/([\w-]+)$/)?.[1];
  if (name && request.method === "GET") return read(name);
  if (name && request.method === "PUT") return write(name, await json(request));
  return [400, { error: "no such route" }];
}

createServer(async (request, response) => {
  const [status, body] = await route(request).catch((error) => {
    console.error(error);
    return [500, { error: error.message }];
  });
  response.statusCode = status;
  response.setHeader("content-type", "application/json").end(JSON.stringify(body));
}).listen(3000);
