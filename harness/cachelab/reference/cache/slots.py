"""Redis Cluster's hash slots, and what a node says about its own."""

from binascii import crc_hqx
from dataclasses import dataclass
from functools import cache
from itertools import count

SLOT_COUNT = 16384
ALL_SLOTS = frozenset(range(SLOT_COUNT))


def key_slot(key: bytes) -> int:
    """CRC16 of the key or, if it has one, of the non-empty hash tag in its first braces."""
    start = key.find(b"{") + 1
    if start and (end := key.find(b"}", start)) > start:
        key = key[start:end]
    return crc_hqx(key, 0) % SLOT_COUNT


@cache
def slot_tags() -> dict[int, bytes]:
    """For each slot, a hash tag that puts a key there."""
    tags: dict[int, bytes] = {}
    numbers = count()
    while len(tags) < SLOT_COUNT:
        tag = b"%d" % next(numbers)
        tags[crc_hqx(tag, 0) % SLOT_COUNT] = b"{%s}" % tag
    return tags


@dataclass(frozen=True)
class Claim:
    """One node's own account of itself. Where two claim a slot, the higher epoch is right."""

    address: str
    epoch: int
    ranges: tuple[range, ...]
    migrating: frozenset[int]
    peers: frozenset[str]
    follows: str | None
    """A replica's primary."""

    def settled_slots(self) -> frozenset[int]:
        return frozenset[int]().union(*self.ranges) - self.migrating


def parse_claim(cluster_nodes: bytes, asked: str) -> Claim:
    """Read the reply of the node at `asked` to CLUSTER NODES."""
    lines = [line.split() for line in cluster_nodes.decode().splitlines()]
    myself = next(line for line in lines if "myself" in line[2])
    ranges, migrating = [], set()
    for slots in myself[8:]:
        if "->-" in slots:
            migrating.add(int(slots[1:].partition("-")[0]))
        elif not slots.startswith("["):
            first, _, last = slots.partition("-")
            ranges.append(range(int(first), int(last or first) + 1))
    return Claim(
        address=_address(myself) or asked,
        epoch=int(myself[6]),
        ranges=tuple(ranges),
        migrating=frozenset(migrating),
        peers=frozenset(filter(None, map(_address, lines))),
        follows=next((_address(line) for line in lines if line[0] == myself[3]), None),
    )


def _address(line: list[str]) -> str | None:
    address = line[1].partition("@")[0]
    return None if address.startswith(":") or "handshake" in line[2] else address
