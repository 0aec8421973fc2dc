"""Ways to load a miss that are built on others."""

from collections.abc import Sequence
from contextlib import suppress

from cachelab.reference.cache import entry
from cachelab.reference.cache.store import Store
from cachelab.reference.database.links import Load, Row, Rows
from cachelab.reference.database.pool import OutcomeUnknownError
from cachelab.reference.reads.reader import Reader, Values


def retrying(load: Load, retries: int) -> Load:
    """What was shed is not tried again."""

    async def load_again(codes: Sequence[bytes]) -> Rows:
        for _ in range(retries):
            with suppress(OutcomeUnknownError):
                return await load(codes)
        return await load(codes)

    return load_again if retries else load


def for_copies(load: Load) -> Load:
    """Each copy gets its original's row."""

    async def load_originals(codes: Sequence[bytes]) -> Rows:
        rows = await load([entry.original(code) for code in codes])
        return {code: rows[entry.original(code)] for code in codes}

    return load_originals


def through(reader: Reader) -> Load:
    async def load(codes: Sequence[bytes]) -> Rows:
        values: Values = {}
        await reader.read(codes, values)
        return {code: Row(value) for code, value in values.items()}

    return load


def by_marker(store: Store, kind: bytes, marked: Load, unmarked: Load) -> Load:
    """A code whose marker cannot be read counts as marked."""

    async def load(codes: Sequence[bytes]) -> Rows:
        markers = await store.get([entry.marker_of(code, kind) for code in codes])
        rows: dict[bytes, Row] = {}
        for source, is_marked in ((marked, True), (unmarked, False)):
            pairs = zip(codes, markers, strict=True)
            if own := [code for code, marker in pairs if (marker is not None) == is_marked]:
                loaded = await source(own)
                rows |= {code: loaded[code] for code in own}
        return rows

    return load
