"""A tier scaled to one machine, keeping the ratio of a dead node's reads to the database's room."""

from dataclasses import dataclass
from math import ceil

from cachelab.errors import InputError
from cachelab.sizing.quantities import format_amount, format_rate
from cachelab.sizing.working import Sizing

# What two cores manage with time to spare.
_MOST_READS_PER_S, _MOST_DB_READS_PER_S = 2000, 250
_FEWEST_NODES, _MOST_NODES = 3, 16  # what a lab's Redis Cluster can have
_MOST_MISS_SHARE = 0.4
_SMALLEST_DATABASE_PER_S = 4
_QUERY_MS = 20  # long enough that the real query's own time hardly counts
_MOST_CONCURRENCY = 8  # under the 16 connections on which an app with no defence reads
_SHORTEST_LOSS_S, _LONGEST_LOSS_S = 4, 20
_TOO_CLOSE = (0.7, 1.2)


@dataclass(frozen=True)
class Cap:
    """The options of a `capacity` fault."""

    concurrency: int
    query_ms: float

    @classmethod
    def at(cls, queries_per_s: float) -> "Cap":
        concurrency = min(ceil(queries_per_s * _QUERY_MS / 1000), _MOST_CONCURRENCY)
        return cls(concurrency, max(round(1000 * concurrency / queries_per_s, 2), 1))


@dataclass(frozen=True)
class Miniature:
    """Rates are the lab's."""

    nodes: int
    reads_per_s: float
    hot_key_share: float
    misses_per_s: float
    db_capacity_per_s: float
    db_load_factor: float
    """Load over capacity while a node is dead and nothing defends the database."""

    @property
    def db_load_per_s(self) -> float:
        return self.db_load_factor * self.db_capacity_per_s

    @property
    def writes_per_s(self) -> float:
        """A read misses if the last thing to touch its key was a write."""
        return self.misses_per_s * self.reads_per_s / (self.reads_per_s - self.misses_per_s)

    @property
    def is_overloaded(self) -> bool:
        return self.db_load_factor > 1

    @property
    def is_too_close_to_call(self) -> bool:
        """Keys fall unevenly on nodes, and a nearly full database queues by chance."""
        # The invalidator asks the capped database about each write.
        most = (self.db_load_per_s + self.writes_per_s) / self.db_capacity_per_s
        return most > _TOO_CLOSE[0] and self.db_load_factor < _TOO_CLOSE[1]

    @property
    def read_limit_ms(self) -> int:
        """Twice a defended miss's worst: two turns, each behind a query of the invalidator's."""
        return max(ceil(8 * Cap.at(self.db_capacity_per_s).query_ms), 500)

    @property
    def loss_s(self) -> int:
        """Long enough for an overloaded database's queue to reach four times the limit."""
        if not self.is_overloaded:
            return _SHORTEST_LOSS_S
        needed_s = 4 * self.read_limit_ms / 1000 / (self.db_load_factor - 1)
        return min(max(ceil(needed_s), _SHORTEST_LOSS_S), _LONGEST_LOSS_S)


def scale_down(sizing: Sizing) -> Miniature:
    """Refuses a tier that a small lab would misrepresent."""
    tier, figures = sizing.tier, sizing.figures
    if not (tier.read_rate and tier.db_capacity and "nodes" in figures):
        raise InputError(
            "--write tests the loss of a node, so it needs --read-rate, --db-capacity,"
            " and --node-capacity or --nodes"
        )
    if figures.get("misses_per_s", 0) > tier.db_capacity:
        raise InputError(
            "--write has no node loss to test: the misses overload the database with every node up"
        )
    nodes = min(max(int(figures["nodes"]), _FEWEST_NODES), _MOST_NODES)
    hot, surge = float(figures.get("hot_key_reads_per_s", 0)), float(figures["surge_per_s"])
    reads = hot + nodes * (surge - hot)
    # The lab's surviving nodes miss as often, in all, as the real ones, however many those are.
    others = float(figures.get("db_reads_in_loss_per_s", surge)) - surge
    misses = others * nodes / (nodes - 1)
    scale = min(_MOST_READS_PER_S / reads, _MOST_DB_READS_PER_S / (surge + others))
    if misses > reads * _MOST_MISS_SHARE:
        raise InputError(
            f"--write cannot scale this tier down: {nodes} nodes would have to miss"
            f" {format_rate(misses)} of their {format_rate(reads)}, and a lab makes each miss"
            " with a write"
        )
    if tier.db_capacity * scale < _SMALLEST_DATABASE_PER_S:
        raise InputError(
            f"--write cannot scale this tier down: at {format_amount(figures['db_load_factor'])}"
            f" times its capacity, the lab's database would answer under"
            f" {_SMALLEST_DATABASE_PER_S} queries a second"
        )
    return Miniature(
        nodes=nodes,
        reads_per_s=reads * scale,
        hot_key_share=hot / reads,
        misses_per_s=misses * scale,
        db_capacity_per_s=tier.db_capacity * scale,
        db_load_factor=float(figures["db_load_factor"]),
    )
