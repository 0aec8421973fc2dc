"""Writes that go to the database, and then clear the way for the next read."""

from cachelab.reference.database.links import Save, Write
from cachelab.reference.writes.places import Places

REMOTE_MARKER = b"remote"


def deleting(save: Save, places: Places) -> Save:
    async def save_and_delete(write: Write) -> None:
        try:
            await save(write)
        finally:  # a write whose outcome is unknown may have committed
            await places.delete(write.code.encode())

    return save_and_delete


def marking(save: Save, places: Places, ttl_s: float) -> Save:
    """Delete after this. A fill that began before the marker then loses its lease."""

    async def save_and_mark(write: Write) -> None:
        await save(write)
        await places.mark(write.code.encode(), REMOTE_MARKER, ttl_s)

    return save_and_mark
