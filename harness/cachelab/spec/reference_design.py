"""Which designs the reference service can be, and the workers that some of them need."""

from collections.abc import Iterator
from datetime import timedelta
from typing import NamedTuple

from cachelab.spec.service import Service, Worker
from cachelab.spec.suggest import suggestion
from cachelab.spec.topology import LIST_LAYOUTS, Topology

_RUN = ["${python}", "-P", "-m"]
_APP = [*_RUN, "cachelab.reference.app"]
_PROXY = Worker(command=[*_RUN, "cachelab.reference.proxy"], env={"OTHER_APPS": ""})
_LOADER = Worker(command=[*_APP, "loader"], ready="/health")


class Conflict(NamedTuple):
    setting: str
    reason: str


def is_reference(service: Service) -> bool:
    return service.command == _APP


def with_workers(topology: Topology) -> Service:
    """The service with twemproxy and the cache service, each only if the design has it."""
    service, cache = topology.service, topology.cache
    workers, env = dict(service.workers), dict(service.env)
    for name, worker, is_needed in (
        ("proxy", _PROXY, cache.routing == "proxy"),
        ("loader", _LOADER, cache.reads == "look-through"),
    ):
        workers.pop(name, None)
        env.pop(name.upper(), None)
        if is_needed:
            workers[name], env[name.upper()] = worker, f"${{workers.{name}}}"
    if "proxy" in workers:
        env.pop("SPARE_NODES", None)  # twemproxy's list is fixed when it starts
    return service.model_copy(update={"workers": workers, "env": env})


def conflicts(topology: Topology) -> Iterator[Conflict]:
    """Each setting that makes no sense beside the others."""
    for rules in RULES:
        yield from (Conflict(setting, why) for setting, broken, why in rules(topology) if broken)


_Rules = list[tuple[str, object, str]]


def _routing_rules(topology: Topology) -> _Rules:
    cache = topology.cache
    is_list = cache.layout in LIST_LAYOUTS and cache.primaries > 1
    needs_list = "needs a list of servers: layout sharded or memcached, with 2 or more primaries"
    has_replicas = cache.layout == "cluster" and cache.replicas
    pooled = sum(pool.servers for pool in cache.pools.values())
    kinds = {pool.prefix for pool in cache.pools.values()}
    return [
        (
            "cache.layout",
            cache.layout == "sentinel",
            "the reference service does not ask sentinels: `replicated` fails over behind one"
            " address",
        ),
        ("cache.routing", cache.routing != "ring" and not is_list, f"{cache.routing} {needs_list}"),
        ("cache.on_failure", cache.on_failure == "rehash" and not is_list, f"rehash {needs_list}"),
        ("cache.pools", pooled and not is_list, f"a pool {needs_list}"),
        ("cache.pools", pooled >= cache.primaries, "the pools leave no server for other traffic"),
        ("cache.pools", pooled and cache.routing == "proxy", "the proxy has just one pool"),
        ("cache.pools", len(kinds) < len(cache.pools), "two pools take the same traffic"),
        (
            "cache.copies",
            cache.copies > 1 and cache.primaries == 1,
            "copies spread a key's reads over servers, and there is only one",
        ),
        (
            "cache.warm_from",
            cache.warm_from and cache.routing == "proxy",
            "the proxy puts a key and its hold-off on different servers, so the delete may come"
            " first",
        ),
        (
            "cache.read_from",
            cache.read_from == "replicas" and not has_replicas,
            "reading from replicas needs layout cluster, with replicas",
        ),
        (
            "cache.follow_redirects",
            not cache.follow_redirects and cache.layout != "cluster",
            "only a Redis Cluster redirects",
        ),
        (
            "cache.read_from",
            cache.read_from == "replicas" and _needs_prompt_deletes(topology),
            "a replica gets a delete late, which would undo an L1, markers, warming or a"
            " staleness bound",
        ),
    ]


def _needs_prompt_deletes(topology: Topology) -> bool:
    cache = topology.cache
    return bool(
        cache.l1.entries or cache.remote_markers or cache.warm_from or cache.staleness_bound
    )


def _writing_rules(topology: Topology) -> _Rules:
    cache = topology.cache
    is_behind = cache.writes == "behind"
    app_changes_cache = cache.writes != "around" or cache.remote_markers
    return [
        (
            "cache.fill_before_commit",
            cache.fill_before_commit and cache.writes != "through",
            "only `writes: through` fills the cache around a commit",
        ),
        (
            "cache.writes",
            cache.writes != "around" and cache.pools,
            "with pools a key has no one place to be written to",
        ),
        (
            "cache.writes",
            is_behind and cache.follows_log,
            "the log's deletes would drop writes that are not saved yet: use `invalidation: app`",
        ),
        (
            "cache.writes",
            is_behind and (len(topology.regions) > 1 or cache.copies > 1),
            "other regions and copies fill from the database, which lacks what is written behind",
        ),
        (
            "cache.writes",
            is_behind and not cache.keep_not_found,
            "a delete that is written behind is a cached absence, so it needs `keep_not_found`",
        ),
        (
            "cache.fill",
            is_behind and cache.fill == "blind",
            "a blind fill would overwrite a write that is not saved yet",
        ),
        (
            "cache.read_from",
            is_behind and cache.read_from == "replicas",
            "writing behind saves what it reads from the cache, and a replica's may be old",
        ),
        (
            "cache.write_behind_delay",
            is_behind and 2 * cache.write_behind_delay > cache.ttl * (1 - cache.ttl_jitter),
            "an entry could expire before it is saved: keep this under half of the shortest TTL",
        ),
        (
            "cache.fill",
            cache.fill == "versioned" and app_changes_cache,
            "the app's own writes to the cache would erase the tombstones that hold the versions",
        ),
        (
            "cache.remote_markers",
            cache.remote_markers and cache.l1.entries,
            "an L1 answers without looking for a marker",
        ),
        (
            "cache.remote_markers",
            cache.remote_markers and is_behind,
            "the primary lacks what is written behind",
        ),
    ]


def _invalidation_rules(topology: Topology) -> _Rules:
    cache, invalidator, regions = topology.cache, topology.invalidator, topology.regions
    needs_log = {
        "cache.fill": cache.fill == "versioned",
        "cache.l1.entries": cache.l1.entries,
        "cache.warm_from": cache.warm_from,
        **{f"invalidator.{name}": bool(value) for name, value in invalidator if name != "action"},
        "invalidator.action": invalidator.action != "delete",
    }
    no_log = f"this needs the log's invalidations, and `cache.invalidation` is {cache.invalidation}"
    warm = cache.warm_from
    return [
        *((name, is_set and not cache.follows_log, no_log) for name, is_set in needs_log.items()),
        (
            "cache.staleness_bound",
            cache.staleness_bound and cache.invalidation != "region-log",
            "only `invalidation: region-log` knows how far behind a region is",
        ),
        (
            "cache.staleness_bound",
            cache.staleness_bound and warm,
            "what is copied from another region may be as old as that region is",
        ),
        (
            "invalidator.action",
            invalidator.action == "update" and cache.fill == "versioned",
            "versioned fills need a tombstone for each change, not its value",
        ),
        (
            "cache.l1.entries",
            cache.l1.entries and cache.fill == "versioned" and cache.invalidation == "primary-log",
            "an L1 has no tombstones, so it would keep the old row that a versioned fill refuses",
        ),
        (
            "cache.warm_from",
            warm and warm not in regions,
            f"there is no region {warm!r}. {suggestion(warm or '', regions)}",
        ),
        (
            "cache.warm_from",
            warm and (len(regions) < 2 or cache.shared),
            "warming needs a second region with a cache of its own",
        ),
    ]


def _server_rules(topology: Topology) -> _Rules:
    cache = topology.cache
    has_guards = cache.fill == "versioned" or cache.remote_markers or cache.warm_from
    is_shared = cache.shared and len(topology.regions) > 1
    filled_late = "a region that is behind fills a shared cache with old values, which"
    return [
        (
            "cache.eviction",
            cache.eviction == "none" and has_guards,
            "a full server would refuse the tombstones, markers or hold-offs that this design"
            " needs",
        ),
        (
            "cache.l1.entries",
            is_shared and cache.l1.entries,
            f"{filled_late} another region's L1 would keep",
        ),
        (
            "cache.staleness_bound",
            is_shared and cache.staleness_bound,
            f"{filled_late} another region's bound does not see",
        ),
        *(
            (
                f"cache.{name}",
                cache.engine == "memcached" and getattr(cache, name) < timedelta(seconds=1),
                "memcached counts whole seconds: give 1s or more",
            )
            for name in ("ttl", "gutter_ttl", "lease_ttl")
        ),
    ]


RULES = (_routing_rules, _writing_rules, _invalidation_rules, _server_rules)
