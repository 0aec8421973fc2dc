"""Writes that are acknowledged once the cache has them. Until they are saved, nothing else does."""

import asyncio
from itertools import compress

from cachelab.reference.cache import entry
from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.node import CacheError
from cachelab.reference.database.links import Save, Write
from cachelab.reference.database.pool import OutcomeUnknownError, UnavailableError
from cachelab.reference.process import spawn
from cachelab.reference.writes.around import deleting
from cachelab.reference.writes.places import Places


class WriteBehind:
    def __init__(self, save: Save, places: Places, keeping: Keeping, delay_s: float) -> None:
        self._save = save
        self._places = places
        self._keeping = keeping
        self._unsaved: dict[bytes, Write] = {}
        spawn(self._keep_saving(delay_s))

    async def write(self, write: Write) -> None:
        if write.dry_run:
            await self._save(write)
            return
        code = write.code.encode()
        [reply] = await self._places.home.put([self._keeping.put(code, write.value)])
        if isinstance(reply, CacheError):
            older = self._unsaved.get(code)
            try:
                await deleting(self._save, self._places)(write)
            except UnavailableError as refusal:  # a node that gave no reply may have the value
                raise OutcomeUnknownError(*refusal.args) from None
            self._forget(code, older)  # or the node, once back, would undo this write
        else:
            self._unsaved[code] = write

    async def _keep_saving(self, delay_s: float) -> None:
        while True:
            await asyncio.sleep(delay_s)
            due = dict(self._unsaved)
            done = await asyncio.gather(*map(self._save_entry, due))
            for code, write in compress(due.items(), done):
                self._forget(code, write)

    def _forget(self, code: bytes, write: Write | None) -> None:
        """Unless a later write has come since."""
        if write and self._unsaved.get(code) is write:
            del self._unsaved[code]

    async def _save_entry(self, code: bytes) -> bool:
        """True if that is all. Saving what the cache holds keeps every app to one order."""
        [held] = await self._places.home.get([code])
        if isinstance(held, CacheError):
            return False
        if held is None or not entry.is_answer(held):
            return True  # evicted, or lost in a crash
        value = entry.decode(held)
        try:
            await self._save(Write(code.decode(), None if value is None else value.decode()))
        except (UnavailableError, OutcomeUnknownError):
            return False
        await self._places.delete(code, except_home=True)
        # Another app may have saved a newer value just before we saved this one.
        return await self._places.home.get([code]) == [held]
