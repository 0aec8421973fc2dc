"""What is known of a cache tier."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from fractions import Fraction

from cachelab.errors import InputError
from cachelab.sizing import quantities


@dataclass(frozen=True)
class Tier:
    """Each field is an option of `cachelab size`. Rates are per second, and sizes in bytes."""

    keys: Fraction | None = None
    entry_bytes: Fraction | None = None
    read_rate: Fraction | None = None
    node_capacity: Fraction | None = None
    node_memory: Fraction | None = None
    nodes: Fraction | None = None
    hot_key_share: Fraction | None = None
    hit_rate: Fraction | None = None
    db_capacity: Fraction | None = None
    memory_headroom: Fraction = Fraction(8, 5)
    """A fifth more for the server's bookkeeping, in a node that is kept three quarters full."""
    node_headroom: Fraction = Fraction(2)
    """Nodes run half idle."""


_PARSERS: dict[str, Callable[[str], Fraction]] = {
    "keys": quantities.parse_count,
    "entry_bytes": quantities.parse_bytes,
    "read_rate": quantities.parse_rate,
    "node_capacity": quantities.parse_rate,
    "node_memory": quantities.parse_bytes,
    "nodes": quantities.parse_count,
    "hot_key_share": quantities.parse_share,
    "hit_rate": quantities.parse_share,
    "db_capacity": quantities.parse_rate,
    "memory_headroom": quantities.parse_factor,
    "node_headroom": quantities.parse_factor,
}


def option(field: str) -> str:
    """As it is typed."""
    return f"--{field.replace('_', '-')}"


def parse_tier(texts: Mapping[str, str | None]) -> Tier:
    """From options' values, by the names of their fields."""
    given = {}
    for field in fields(Tier):
        if (text := texts.get(field.name)) is not None:
            try:
                given[field.name] = _PARSERS[field.name](text)
            except ValueError as error:
                raise InputError(f"{option(field.name)} {text[:60]!r}: {error}") from None
    if not given:
        raise InputError(
            "Give what you know, such as `cachelab size --keys 40M --entry-bytes 500B`."
            " `cachelab size --help` lists the rest"
        )
    tier = Tier(**given)
    if tier.entry_bytes and tier.node_memory and tier.entry_bytes > tier.node_memory:
        size, room = map(quantities.format_bytes, (tier.entry_bytes, tier.node_memory))
        raise InputError(f"An entry of {size} does not fit in a --node-memory of {room}")
    return tier
