"""Watching a cache replica take over from a primary that a fault has silenced."""

from cachelab.faults.strike import Strike
from cachelab.lab.caches.layout import layout_of
from cachelab.lab.waiting import poll

_SLACK_S = 10


class Election:
    """Make one before the fault begins, while the nodes can still say what their roles are."""

    def __init__(self, strike: Strike, nodes: list[str]) -> None:
        self._strike = strike
        state = strike.state
        hit = [state.plan.nodes[name] for name in nodes]
        leaders = [
            n for n in hit if n.role == "cache" and layout_of(state).is_primary(state, n.name)
        ]
        self.heirs = {
            member.name: leader.name
            for leader in leaders
            for member in state.cache_members(leader.region)
            if member.shard == leader.shard and member.name not in nodes
        }
        """The replicas that could take over, each with the node that it follows."""

    def watch(self) -> None:
        """Record each promotion, until the fault is due to end."""
        strike, cache = self._strike, self._strike.state.topology.cache
        holds_elections = cache.layout != "replicated"
        patience_s = 3 * cache.node_timeout.total_seconds() + _SLACK_S if holds_elections else 0
        poll(lambda: self._all_are_replaced() or strike.ending.is_set(), patience_s)
        for leader in sorted(set(self.heirs.values())):
            strike.note(f"no replica has replaced {leader}")

    def _all_are_replaced(self) -> bool:
        state = self._strike.state
        for heir, replaced in self.heirs.copy().items():
            if layout_of(state).is_primary(state, heir):
                self._strike.note(f"{heir} promoted in place of {replaced}")
                self.heirs = {it: leader for it, leader in self.heirs.items() if leader != replaced}
        return not self.heirs
