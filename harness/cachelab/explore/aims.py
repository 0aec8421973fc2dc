"""What a topology offers to aim a fault at."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from cachelab.lab.plan import Link, Node, Plan

Names = frozenset[str]


class Aim(NamedTuple):
    """Nodes or links that play the same part."""

    label: str
    spellings: list[dict[str, Any]]
    """Each is a fault's options for hitting some or all of them."""
    nodes: Names
    """Those that it may hit or, for links, their ends."""
    links: Names = frozenset()
    is_aside: bool = False
    """Off the way of an ordinary request or change, so that it may well stand idle."""


def names(nodes: list[Node]) -> Names:
    return frozenset(node.name for node in nodes)


def database_primaries(plan: Plan) -> list[Node]:
    """Those of a new lab."""
    return list({node.db_shard: node for node in reversed(plan.having("db"))}.values())


def in_each_shard(spelling: dict[str, Any], nodes: list[Node]) -> list[dict[str, Any]]:
    """A spelling for each Postgres shard that these nodes serve."""
    shards = sorted({node.db_shard or 0 for node in nodes})
    return [spelling | {"shard": it} for it in shards] if len(shards) > 1 else [spelling]


def node_aims(plan: Plan) -> Iterator[Aim]:
    """Each role in each region. Roles, unlike names, mean the same after a failover."""
    primaries = database_primaries(plan)
    yield Aim("db-primary", in_each_shard({"role": "db-primary"}, primaries), names(primaries))
    groups: dict[tuple[str, str], list[Node]] = defaultdict(list)
    for node in plan.nodes.values():
        if node.region and not node.spare and node not in primaries:
            groups[node.region, node.role].append(node)
    cache_roles = ["cache-primary", "cache-replica"] if plan.cache.replicas else ["cache"]
    for (region, planned), nodes in groups.items():
        for role in {"db": ["db-replica"], "cache": cache_roles}.get(planned, [planned]):
            one: dict[str, Any] = {"role": role, "region": region}
            every = [one | {"all": True}] if nodes[0].is_service and len(nodes) > 1 else []
            yield Aim(
                f"{region} {role}",
                [*in_each_shard(one, nodes), *every],
                names(nodes),
                is_aside=role == "gutter",
            )


def link_aims(plan: Plan) -> Iterator[Aim]:
    """Links whose names differ only in their numbers, and then each region's WAN."""
    unused = {node.name for node in database_primaries(plan)}
    unused |= {node.name for node in plan.nodes.values() if node.spare}
    links = [it for it in plan.links.values() if it.kind != "bus"]
    links = [it for it in links if (it.caller or it.target) not in unused]
    groups: dict[str, list[Link]] = defaultdict(list)
    for link in links:
        numbered = re.sub(r"-\d+(?=$|[.-])", "-*", link.name.removeprefix(link.region))
        groups[link.region + numbered].append(link)
    for pattern, members in groups.items():
        spelt = [link.name for link in members] + [pattern] * (len(members) > 1)
        yield _aim_at_links(plan, spelt[-1], [{"link": name} for name in spelt], members)

    regions = list(plan.regions)
    for region in regions if len(regions) > 2 else regions[1:]:
        reach = {link: {node.region for node in _ends(plan, link)} for link in links}
        crossing = [link for link in links if len(reach[link]) > 1 and region in reach[link]]
        yield _aim_at_links(plan, f"{region} wan", [{"region": region}], crossing)


def _aim_at_links(
    plan: Plan, label: str, spellings: list[dict[str, Any]], links: list[Link]
) -> Aim:
    ends = [node for link in links for node in _ends(plan, link)]
    is_aside = all(_is_aside(plan, link) for link in links)
    return Aim(label, spellings, names(ends), frozenset(link.name for link in links), is_aside)


def _is_aside(plan: Plan, link: Link) -> bool:
    """To a gutter, to another region's app, or to its cache from a region that has its own."""
    if link.target:
        return plan.nodes[link.target].role in ("gutter", "app")
    return link.cache_region not in (None, link.region) and link.region in plan.cache_regions


def _ends(plan: Plan, link: Link) -> list[Node]:
    """Its caller, and whatever it may lead to in a new lab."""
    ends = [plan.nodes[name] for name in (link.caller, link.target) if name]
    if link.cache_region:
        return ends + plan.having("cache", region=link.cache_region)
    if link.kind == "db-read":
        return ends + plan.having("db", region=link.region, db_shard=link.db_shard)
    return ends + [it for it in database_primaries(plan) if it.db_shard == link.db_shard]
