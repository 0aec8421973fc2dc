"""Copies in the app's own memory."""

from collections.abc import Callable, Sequence

from cachetools import TTLCache

from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.reads.reader import Reader, Tier, Values


class InProcess:
    def __init__(
        self, reader: Reader, entries: int, keeping: Keeping, is_trusted: Callable[[], bool]
    ) -> None:
        self._reader = reader
        self._keeping = keeping
        self._is_trusted = is_trusted
        self._values: TTLCache[bytes, bytes | None] = TTLCache(entries, keeping.ttl_s)
        self._claims: dict[bytes, object] = {}
        """Who may store each code that is being read. As with a lease, a change removes it."""

    async def read(self, codes: Sequence[bytes], values: Values) -> Tier:
        if not self._is_trusted():
            return await self._reader.read(codes, values)
        missed, claim = [], object()
        for code in codes:
            try:
                values[code] = self._values[code]
            except KeyError:
                missed.append(code)
                self._claims.setdefault(code, claim)
        try:
            return await self._reader.read(missed, values) if missed else Tier.CACHE
        finally:
            for code in missed:
                if self._claims.get(code) is claim:
                    del self._claims[code]
                    if code in values and self._keeping.keeps(values[code]):
                        self._values[code] = values[code]

    def forget(self, codes: Sequence[bytes] | None) -> None:
        """None means all."""
        for kept in (self._values, self._claims):
            if codes is None:
                kept.clear()
            for code in codes or ():
                kept.pop(code, None)
