"""Faults of links: partition, flapping, latency, bandwidth and resets."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NamedTuple

from cachelab.errors import InputError
from cachelab.faults import link_probe, targets
from cachelab.faults.election import Election
from cachelab.faults.strike import NO_EFFECTS, Strike
from cachelab.lab.effects import Effects, LinkEffect, LinkScope
from cachelab.lab.links import STALL_MS, desired_proxy, streams_hit, target_of
from cachelab.lab.plan import Link, Plan
from cachelab.lab.state import LabState
from cachelab.lab.waiting import in_parallel
from cachelab.spec import faults
from cachelab.spec.base import format_duration

_MILLISECOND = timedelta(milliseconds=1)
_SILENCE_S = 0.1  # beyond a link's latency, this long with no answer means that it is cut
_ECHO_S = 0.1
_TIMER_SLACK = 0.9


class _Aim(NamedTuple):
    scope: LinkScope
    words: str


def check(plan: Plan, fault: faults.LinkFault) -> None:
    """Refuse what these links cannot express."""
    if fault.link:
        names = targets.matching(fault.link, plan.links, "link")
        if all(plan.links[name].kind == "bus" for name in names):
            raise InputError("a cluster node outlives its bus link: aim at the node instead")
        is_cap = isinstance(fault, faults.Bandwidth)
        blind = link_probe.ECHOLESS_KINDS if is_cap else link_probe.SILENT_KINDS
        if all(plan.links[name].kind in blind for name in names):
            raise InputError(f"{fault.do} cannot be confirmed on {fault.link}: aim at a node")
    elif fault.node or fault.role:
        for node in filter(plan.shares_links, targets.candidates(plan, fault)):
            if isinstance(fault, faults.Cut) and fault.direction != "both":
                raise InputError(f"{node.name} shares its cache links, so it has no one-way cut")
            if node.is_service and not isinstance(fault, faults.Cut):
                raise InputError(
                    f"{node.name} shares its cache links with other nodes:"
                    f" aim at its own with `link: {node.name}.*`, or at a cache node"
                )
    elif len(plan.regions) < 2 or (fault.between and len(set(fault.between)) < 2):
        raise InputError(f"{fault.do} needs two regions, or a `node`, `role` or `link`")


def partition(strike: Strike, fault: faults.Partition) -> None:
    with _aiming(strike, fault) as aim:
        election = Election(strike, aim.scope.nodes)
        _begin(strike, f"partition {aim.words} ({fault.mode})", aim, _cut(strike.state, fault, aim))
    strike.confirm(lambda: _carries_nothing(strike.state, aim.scope))
    election.watch()


def flap(strike: Strike, fault: faults.Flap) -> None:
    rhythm = f"{format_duration(fault.down)} down, {format_duration(fault.up)} up"
    with _aiming(strike, fault) as aim:
        cut = _cut(strike.state, fault, aim)
        _begin(strike, f"flap {aim.words} ({rhythm})", aim, cut)
    strike.confirm(lambda: _carries_nothing(strike.state, aim.scope))
    down_s = fault.down.total_seconds()
    pause_s = down_s - _SILENCE_S  # confirming counts towards the first cut
    while not strike.ending.wait(pause_s):
        strike.change(NO_EFFECTS)
        if strike.ending.wait(fault.up.total_seconds()):
            break
        strike.change(cut)
        pause_s = down_s


def reset(strike: Strike, fault: faults.Reset) -> None:
    with _aiming(strike, fault) as aim:
        effect = LinkEffect(scope=aim.scope, cut="reset")
        _begin(strike, f"reset connections {aim.words}", aim, Effects(links=[effect]))
    strike.confirm(lambda: _carries_nothing(strike.state, aim.scope))


def latency(strike: Strike, fault: faults.Latency) -> None:
    added_ms, jitter_ms = fault.add // _MILLISECOND, fault.jitter // _MILLISECOND
    words = f"+{added_ms} ms" + (f" ± {jitter_ms} ms" if jitter_ms else "")
    with _aiming(strike, fault) as aim:
        effect = LinkEffect(scope=aim.scope, latency_ms=added_ms, jitter_ms=jitter_ms)
        _begin(strike, f"latency {words} {aim.words}", aim, Effects(links=[effect]))

    def is_slow(state: LabState, link: Link) -> bool:
        least_s, most_s = _latency_range_s(state, link)
        return (link_probe.round_trip_s(state, link, most_s + 2) or 0) >= least_s * _TIMER_SLACK

    strike.confirm(lambda: _all_open_links(strike.state, aim.scope, is_slow))


def bandwidth(strike: Strike, fault: faults.Bandwidth) -> None:
    kilobytes_per_s = fault.per_second // 1000
    with _aiming(strike, fault) as aim:
        effect = LinkEffect(scope=aim.scope, kilobytes_per_s=kilobytes_per_s)
        _begin(strike, f"cap at {kilobytes_per_s} KB/s {aim.words}", aim, Effects(links=[effect]))

    def is_narrow(state: LabState, link: Link) -> bool:
        taken_s = link_probe.echo_s(state, link, int(fault.per_second * _ECHO_S))
        return taken_s >= (_latency_range_s(state, link)[0] + _ECHO_S) * _TIMER_SLACK

    blind = link_probe.ECHOLESS_KINDS
    strike.confirm(lambda: _all_open_links(strike.state, aim.scope, is_narrow, blind))


@contextmanager
def _aiming(strike: Strike, fault: faults.LinkFault) -> Iterator[_Aim]:
    if fault.node or fault.role:
        way = {"both": "of", "out": "from", "in": "to"}[fault.direction]
        with targets.aiming(strike, fault) as nodes:
            scope = LinkScope(nodes=nodes, direction=fault.direction)
            yield _Aim(scope, f"{way} {', '.join(nodes)}")
    else:
        yield _fixed_aim(strike.state, fault)


def _fixed_aim(state: LabState, fault: faults.LinkFault) -> _Aim:
    direction = fault.direction
    if fault.link:
        names = targets.matching(fault.link, state.plan.links, "link")
        way = {"both": "", "out": ", towards its server", "in": ", towards its caller"}[direction]
        return _Aim(LinkScope(links=names, direction=direction), f"of link {fault.link}{way}")
    regions = list(state.topology.regions)
    near, *peers = fault.between or [fault.region or regions[-1]]
    peers = peers or [region for region in regions if region != near]
    words = {"both": "between {} and {}", "out": "from {} to {}", "in": "to {} from {}"}[direction]
    scope = LinkScope(regions=[near], peers=peers, direction=direction)
    return _Aim(scope, words.format(near, ", ".join(peers)))


def _cut(state: LabState, fault: faults.Cut, aim: _Aim) -> Effects:
    # What a node sends on shared links cannot be told from what others send, so it is frozen.
    frozen = [name for name in aim.scope.nodes if state.plan.shares_links(state.plan.nodes[name])]
    return Effects(links=[LinkEffect(scope=aim.scope, cut=fault.mode)], paused=frozen)


def _begin(strike: Strike, description: str, aim: _Aim, effects: Effects) -> None:
    if effects.paused:
        description += ", also paused since its cache links are shared"
    strike.begin(description, effects, aim.scope.nodes, aim.scope.regions)


def _links_hit(state: LabState, scope: LinkScope) -> list[Link]:
    links = (link for link in state.plan.links.values() if link.kind not in link_probe.SILENT_KINDS)
    return [link for link in links if streams_hit(state, link, scope)]


def _latency_range_s(state: LabState, link: Link) -> tuple[float, float]:
    """The least and most that a round trip should take, leaving out stalls."""
    toxics = desired_proxy(state, link).toxics.values()
    delays = [toxic.attributes for toxic in toxics if toxic.type == "latency"]
    latency_ms = sum(delay["latency"] for delay in delays) % STALL_MS
    jitter_ms = sum(delay["jitter"] for delay in delays)
    return (latency_ms - jitter_ms) / 1000, (latency_ms + jitter_ms) / 1000


def _carries_nothing(state: LabState, scope: LinkScope) -> bool:
    uncut = state.model_copy(update={"effects": {}})

    def is_silent(link: Link) -> bool:
        patience_s = max(_latency_range_s(it, link)[1] for it in (state, uncut)) + _SILENCE_S
        return link_probe.round_trip_s(state, link, patience_s) is None

    links = _links_hit(state, scope)
    return bool(links) and all(in_parallel(is_silent, links))


def _all_open_links(
    state: LabState,
    scope: LinkScope,
    shows: Callable[[LabState, Link], bool],
    blind_kinds: tuple[str, ...] = (),
) -> bool:
    """Links that another fault has cut, or whose server it has stopped, can show nothing."""
    cuts = [e.scope for effects in state.effects.values() for e in effects.links if e.cut]
    links = [
        link
        for link in _links_hit(state, scope)
        if link.kind not in blind_kinds
        and target_of(state, link) in state.responsive
        and not any(streams_hit(state, link, cut) for cut in cuts)
    ]
    return bool(links) and all(in_parallel(lambda link: shows(state, link), links))
