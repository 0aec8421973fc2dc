"""Writes that put their value in the cache as well as the database."""

from cachelab.reference.cache.keeping import Keeping
from cachelab.reference.cache.store import Put
from cachelab.reference.database.links import Save, Write
from cachelab.reference.reads.leases import new_lease
from cachelab.reference.writes.places import Places


def after_commit(save: Save, places: Places, keeping: Keeping, lease_ttl_s: float) -> Save:
    """Under a lease: of two writes that overlap, either may commit last, so neither is kept."""

    async def save_and_fill(write: Write) -> None:
        code, lease, is_filled = write.code.encode(), new_lease(), False
        await places.home.put([Put(code, lease, lease_ttl_s)])
        try:
            await save(write)
            if not write.dry_run:
                [held] = await places.home.swap([keeping.swap(code, lease, write.value)])
                is_filled = held == lease
        finally:
            await places.delete(code, except_home=is_filled)

    return save_and_fill


def before_commit(save: Save, places: Places, keeping: Keeping) -> Save:
    async def fill_and_save(write: Write) -> None:
        code = write.code.encode()
        await places.home.put([keeping.put(code, write.value)])
        await save(write)
        await places.delete(code, except_home=True)

    return fill_and_save
