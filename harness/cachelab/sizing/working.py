"""From what is known of a tier to what follows, one step at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil
from typing import NamedTuple

from cachelab.sizing.quantities import format_amount, format_bytes, format_rate, format_share
from cachelab.sizing.tier import Tier

_SHARE_STEPS = 10**6


class Step(NamedTuple):
    """One figure, and the sum that gave it."""

    label: str
    shown: str
    working: str


@dataclass
class Sizing:
    """All that follows from a tier's inputs."""

    tier: Tier
    figures: dict[str, Fraction] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def add(self, name: str, label: str, amount: Fraction | int, working: str) -> Fraction:
        """The figure's name ends in its unit."""
        formats = {"_bytes": format_bytes, "_per_s": format_rate, "_hit_rate": format_share}
        show = next((it for end, it in formats.items() if name.endswith(end)), format_amount)
        self.figures[name] = Fraction(amount)
        self.steps.append(Step(label, show(self.figures[name]), working))
        return self.figures[name]

    def hints(self) -> Iterator[str]:
        """The inputs that would tell more."""
        tier = self.tier
        reads = {"--read-rate": tier.read_rate}
        nodes = {"--node-capacity (or --nodes)": self.figures.get("nodes")}
        needs = {
            "memory": {"--keys": tier.keys, "--entry-bytes": tier.entry_bytes},
            "the miss load": reads | {"--hit-rate": tier.hit_rate},
            "the loss of a node": reads | nodes | {"--db-capacity": tier.db_capacity},
        }
        if tier.hot_key_share is not None:
            needs["the hot key's load"] = {**reads}
        for subject, inputs in needs.items():
            if missing := [name for name, given in inputs.items() if given is None]:
                yield f"For {subject}, add {' and '.join(missing)}."


def work_out(tier: Tier) -> Sizing:
    """Every figure whose inputs are known."""
    sizing = Sizing(tier)
    _memory(sizing)
    if reads := tier.read_rate:
        sizing.add("reads_per_s", "reads", reads, f"{format_amount(reads * 86_400)} a day")
    nodes = _nodes(sizing)
    if reads:
        busiest = _busiest_node(sizing, reads, nodes)
        _misses(sizing, reads)
        if busiest:
            _node_loss(sizing, reads, busiest)
    return sizing


def _memory(sizing: Sizing) -> None:
    tier = sizing.tier
    if tier.keys and tier.entry_bytes:
        working = f"{format_amount(tier.keys)} keys x {format_bytes(tier.entry_bytes)}"
        data = sizing.add("data_bytes", "data", tier.keys * tier.entry_bytes, working)
        working = f"{format_bytes(data)} x {float(tier.memory_headroom):g}, for overhead and room"
        sizing.add("memory_bytes", "memory to plan", data * tier.memory_headroom, working)


def _nodes(sizing: Sizing) -> Fraction | None:
    """How many share the keys. Replicas are extra."""
    tier, memory = sizing.tier, sizing.figures.get("memory_bytes")
    wants: list[tuple[Fraction, str]] = []
    if tier.read_rate and tier.node_capacity:
        working = f"{format_rate(tier.read_rate)} / {format_rate(tier.node_capacity)} a node"
        fewest = ceil(tier.read_rate / tier.node_capacity)
        sizing.add("nodes_for_reads", "nodes for the reads", fewest, f"{working}, rounded up")
        working = f"{fewest:,} x {float(tier.node_headroom):g}, for peaks and failures"
        wants.append((Fraction(ceil(fewest * tier.node_headroom)), working))
    if memory and tier.node_memory:
        working = f"{format_bytes(memory)} / {format_bytes(tier.node_memory)} a node, rounded up"
        fewest = ceil(memory / tier.node_memory)
        count = sizing.add("nodes_for_memory", "nodes for the memory", fewest, working)
        wants.append((count, "as the memory needs"))
    if tier.nodes:
        if wants and tier.nodes < (wanted := max(wants))[0]:
            sizing.warnings.append(f"--nodes is below the {int(wanted[0]):,} to run ({wanted[1]}).")
        wants = [(tier.nodes, "as given")]
    if not wants:
        return None
    nodes = sizing.add("nodes", "nodes to run", *max(wants))
    if memory:
        working = f"{format_bytes(memory)} / {format_amount(nodes)}"
        sizing.add("node_memory_bytes", "memory a node", memory / nodes, working)
    return nodes


def _busiest_node(sizing: Sizing, reads: Fraction, nodes: Fraction | None) -> Fraction | None:
    """Keys spread evenly, but all of one key's reads go to one node."""
    tier, hot, busiest = sizing.tier, Fraction(0), None
    if nodes:
        working = f"{format_rate(reads)} / {format_amount(nodes)}"
        busiest = sizing.add("node_reads_per_s", "reads a node", reads / nodes, working)
    if tier.hot_key_share is not None:
        working = f"{format_share(tier.hot_key_share)} of {format_rate(reads)}, all on one node"
        hot = sizing.add("hot_key_reads_per_s", "hot key", reads * tier.hot_key_share, working)
        if nodes:
            working = f"{format_rate(hot)} + {format_rate(reads - hot)} / {format_amount(nodes)}"
            load = hot + (reads - hot) / nodes
            busiest = sizing.add("hot_node_reads_per_s", "the hot key's node", load, working)
    if (capacity := tier.node_capacity) and hot > capacity:
        sizing.warnings.append(
            f"The hot key alone is over a node's {format_rate(capacity)}, so more nodes cannot"
            " help: copy the key, or keep it in the app."
        )
    elif capacity and busiest and busiest > capacity:
        sizing.warnings.append(f"The busiest node is over its {format_rate(capacity)}.")
    return busiest


def _misses(sizing: Sizing, reads: Fraction) -> None:
    hit_rate, capacity = sizing.tier.hit_rate, sizing.tier.db_capacity
    if hit_rate is not None:
        working = f"{format_rate(reads)} x (100% - {format_share(hit_rate)})"
        misses = sizing.add("misses_per_s", "misses", reads * (1 - hit_rate), working)
        if capacity and misses > capacity:
            sizing.warnings.append(
                f"With every node up, the misses are over the database's {format_rate(capacity)}."
            )
    if capacity:
        lowest = Fraction(ceil(max(1 - capacity / reads, Fraction(0)) * _SHARE_STEPS), _SHARE_STEPS)
        working = f"100% - the database's {format_rate(capacity)} / {format_rate(reads)}"
        working += "" if lowest else ", and no less than 0"
        sizing.add("lowest_hit_rate", "lowest safe hit rate", lowest, working)


def _node_loss(sizing: Sizing, reads: Fraction, busiest: Fraction) -> None:
    tier = sizing.tier
    which = "the hot key's node" if tier.hot_key_share else "the dead node"
    working = f"every read of {which} goes to the database"
    load = sizing.add("surge_per_s", "surge if a node dies", busiest, working)
    if tier.hit_rate is not None:
        others = (reads - busiest) * (1 - tier.hit_rate)
        working = f"{format_rate(busiest)} + the other nodes' {format_rate(others)} of misses"
        load = sizing.add("db_reads_in_loss_per_s", "database load then", busiest + others, working)
    if capacity := tier.db_capacity:
        working = f"{format_rate(load)} / the database's {format_rate(capacity)}"
        if sizing.add("db_load_factor", "times its capacity", load / capacity, working) > 1:
            sizing.warnings.append(
                f"Losing one node sends {format_rate(busiest)} to a database sized for"
                f" {format_rate(capacity)}{'' if busiest > capacity else ', on top of the misses'}:"
                " it needs a gutter or a limit on misses."
            )
