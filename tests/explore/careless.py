"""The shop, but a write goes ahead when its cache entry cannot be deleted."""

from contextlib import suppress

import redis

from tests.own_service import shop

delete = shop.cache.delete


def try_to_delete(*keys):
    with suppress(redis.RedisError):
        delete(*keys)


shop.cache.delete = try_to_delete
shop.cache.set_retry(redis.retry.Retry(redis.backoff.NoBackoff(), 0))
shop.serve()
