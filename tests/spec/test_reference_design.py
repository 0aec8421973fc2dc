"""Each design that the reference service refuses, and why."""

import pytest

from cachelab.errors import InputError
from cachelab.spec import reference_design
from tests.labs import topology

BEHIND = "writes=behind invalidation=app"
SCANS = "pools.a.multi_gets=true"
REFUSED = [
    ("one-cache", "layout=sentinel", "sentinels"),
    ("single-region", "routing=proxy", "proxy needs a list"),
    ("one-cache", "on_failure=rehash", "rehash needs a list"),
    ("single-region", SCANS, "a pool needs a list"),
    ("ring", f"{SCANS} pools.a.servers=6", "leave no server"),
    ("ring", f"{SCANS} routing=proxy", "just one pool"),
    ("ring", f"{SCANS} pools.b.multi_gets=true", "the same traffic"),
    ("one-cache", "copies=2", "only one"),
    ("two-caches", "layout=sharded primaries=2 routing=proxy warm_from=virginia", "its hold-off"),
    ("ring", "read_from=replicas", "needs layout cluster"),
    ("ring", "follow_redirects=false", "only a Redis Cluster"),
    ("single-region", "read_from=replicas l1.entries=1", "gets a delete late"),
    ("ring", "fill_before_commit=true", "around a commit"),
    ("ring", f"{SCANS} writes=through", "no one place"),
    ("ring", "writes=behind", "would drop writes"),
    ("two-caches", BEHIND, "other regions and copies"),
    ("ring", f"{BEHIND} keep_not_found=false", "a cached absence"),
    ("ring", f"{BEHIND} fill=blind", "blind fill would overwrite"),
    ("single-region", f"{BEHIND} read_from=replicas", "a replica's may be old"),
    ("ring", f"{BEHIND} ttl=1s", "expire before it is saved"),
    ("ring", "writes=through fill=versioned", "erase the tombstones"),
    ("ring", "remote_markers=true l1.entries=1", "without looking for a marker"),
    ("ring", f"{BEHIND} remote_markers=true", "the primary lacks"),
    *(
        ("two-caches", f"invalidation=ttl {setting}", "needs the log's invalidations")
        for setting in (
            "fill=versioned",
            "l1.entries=1",
            "warm_from=virginia",
            "invalidator.delay=1s",
            "invalidator.batch=1s",
            "invalidator.delivery=routed",
            "invalidator.ignores=[insert]",
            "invalidator.action=update",
        )
    ),
    ("ring", "staleness_bound=1s invalidation=primary-log", "how far behind"),
    ("two-caches", "staleness_bound=1s warm_from=virginia", "as old as that region"),
    ("ring", "fill=versioned invalidator.action=update", "not its value"),
    ("ring", "fill=versioned invalidation=primary-log l1.entries=1", "has no tombstones"),
    ("two-caches", "warm_from=virgina", "no region 'virgina'"),
    ("ring", "warm_from=virginia", "a second region"),
    ("ring", "eviction=none remote_markers=true", "a full server"),
    ("two-caches", "shared=true l1.entries=1", "region's L1"),
    ("two-caches", "shared=true staleness_bound=1s", "region's bound"),
    *(
        ("memcached", f"{name}=500ms", "whole seconds")
        for name in ("ttl", "gutter_ttl", "lease_ttl")
    ),
]


def design(name, settings):
    """Settings are under `cache`, unless they are the invalidator's."""
    paths = (it if it.startswith("invalidator.") else f"cache.{it}" for it in settings.split())
    return topology(name, *paths)


@pytest.mark.parametrize(("name", "settings", "reason"), REFUSED)
def test_a_design_is_refused_with_its_reason(name, settings, reason):
    with pytest.raises(InputError, match=reason):
        design(name, settings)


def test_every_rule_has_a_case():
    ring = topology("ring")
    assert sum(len(rules(ring)) for rules in reference_design.RULES) == len(REFUSED)


def test_workers_come_with_the_design_that_needs_them():
    assert topology("ring").service.workers.keys() == {"invalidator"}
    service = design("ring", "routing=proxy reads=look-through").service
    assert service.workers.keys() == {"invalidator", "proxy", "loader"}
