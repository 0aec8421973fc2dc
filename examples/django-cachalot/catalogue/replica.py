"""Products are read from the replica. cachalot caches and invalidates each database apart."""

from threading import Timer

from cachalot.api import invalidate
from cachalot.signals import post_invalidation
from django.conf import settings
from django.db.models import Model
from django.dispatch import receiver

MAX_REPLICA_LAG_S = 1.5


class Router:
    def db_for_read(self, model: type[Model], **hints: object) -> str:
        return "replica" if model._meta.app_label == "catalogue" else "default"

    def db_for_write(self, model: type[Model], **hints: object) -> str:
        return "default"


@receiver(post_invalidation)
def invalidate_replica(sender: str, db_alias: str, **_: object) -> None:
    """The fix. `sender` is a table's name."""
    if db_alias != "default" or not sender.startswith("catalogue_"):
        return
    if settings.INVALIDATE_REPLICA != "never":
        invalidate(sender, db_alias="replica")
    if settings.INVALIDATE_REPLICA == "twice":
        # Until the replica has the change, a read caches the old row again.
        Timer(MAX_REPLICA_LAG_S, invalidate, [sender], {"db_alias": "replica"}).start()
