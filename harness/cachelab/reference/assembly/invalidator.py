"""The invalidator: how it reads the log, what a change does, and how that is delivered."""

from functools import partial

from cachelab.reference.assembly.servers import Servers
from cachelab.reference.cache.slots import ALL_SLOTS
from cachelab.reference.changes import eviction
from cachelab.reference.changes.eviction import Delivery, Evict
from cachelab.reference.changes.feed import Feed
from cachelab.reference.changes.fleet import ClusterFleet, Fleet
from cachelab.reference.changes.freshness import Freshness
from cachelab.reference.changes.pgoutput import Decoder
from cachelab.reference.changes.relay import Relay
from cachelab.reference.changes.source import PrimaryLog, Reading, Sink
from cachelab.reference.environment import Environment

PATIENCE = 5
"""In multiples of the app's timeout: a slow node that the app still reads must get its deletes."""
_MESSAGE_KINDS = {"insert": b"I", "truncate": b"T"}


def assemble_invalidator(env: Environment) -> tuple[Feed, PrimaryLog | None]:
    """There is no log to follow where the app or the TTL does the invalidating."""
    cache, own = env.settings.cache, env.settings.invalidator
    freshness = Freshness()
    feed = Feed(freshness.age_s)
    if not cache.follows_log:
        return feed, None
    ignored = [kind for name, kind in _MESSAGE_KINDS.items() if name in own.ignores]
    reading = Reading(
        partial(Decoder, b"code", b"url" if own.action == "update" else None, ignored),
        waits_for_region=cache.invalidation == "region-log",
        delay_s=own.delay.total_seconds(),
        batch_s=own.batch.total_seconds(),
        copies=cache.copies,
        announce=feed.announce,
    )
    urls = env.database_write_url[0], env.database_read_url[0]
    tracked = freshness if cache.staleness_bound else None
    return feed, PrimaryLog(*urls, env.region, reading, _sink(env, feed), tracked)


def _sink(env: Environment, feed: Feed) -> Sink:
    cache, own = env.settings.cache, env.settings.invalidator
    method = own.delivery or ("routed" if cache.on_failure == "rehash" else "per-node")
    # Routed deletes must leave a failed node when the app's reads do.
    servers = Servers(
        env, cache.timeout.total_seconds() * (PATIENCE if method == "per-node" else 1)
    )
    delivery = Delivery(
        name=f"{env.region}-{env.shard}",
        engine=servers.engine,
        evict=_eviction(env, servers),
        announce=feed.announce,
        flushes_unknown="lost-slot" not in own.ignores,
    )
    behind_proxy = servers.listed if env.proxy else []
    if method != "per-node":
        return Relay(servers.every_router, behind_proxy, delivery, retries=method == "routed")
    fixed = dict.fromkeys(behind_proxy, ALL_SLOTS)
    for server_list in filter(None, (*servers.lists, servers.gutter)):
        fixed |= server_list.reach()
    if servers.cluster:
        return ClusterFleet(fixed, delivery, servers.cluster)
    return Fleet(fixed, delivery, servers.spares)


def _eviction(env: Environment, servers: Servers) -> Evict:
    cache = env.settings.cache
    evict: Evict = eviction.delete
    if env.settings.invalidator.action == "update":
        evict = eviction.update(servers.keeping)
    elif cache.fill == "versioned":
        evict = eviction.leave_tombstones(cache.lease_ttl.total_seconds())
    if cache.warm_from not in (None, env.region) and cache.hold_off:
        return eviction.holding_off(evict, cache.hold_off.total_seconds())
    return evict
