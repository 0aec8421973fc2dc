"""A server that fails under a fault makes the run inconclusive, and is no crash."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg2
from pymemcache import MemcacheError
from redis import RedisError

from cachelab.errors import LabError


@contextmanager
def as_lab_errors() -> Iterator[None]:
    """Also works as a decorator."""
    try:
        yield
    except (psycopg2.Error, RedisError, MemcacheError) as error:
        raise LabError(f"a server failed in mid-fault: {str(error).strip()}") from None
