"""A server that fails under a fault makes the run inconclusive, and is no crash."""

from collections.abc import Iterator
from contextlib import contextmanager

import psycopg2
import redis
from pymemcache import MemcacheError, MemcacheUnexpectedCloseError

from cachelab.errors import LabError

NO_ANSWER = (
    psycopg2.OperationalError,
    redis.ConnectionError,
    redis.TimeoutError,
    MemcacheUnexpectedCloseError,
    ConnectionError,  # pymemcache passes on the socket's own errors
    TimeoutError,
)


@contextmanager
def as_lab_errors() -> Iterator[None]:
    """Also works as a decorator."""
    try:
        yield
    except (*NO_ANSWER, psycopg2.Error, redis.RedisError, MemcacheError) as error:
        raise LabError(f"a server failed in mid-fault: {str(error).strip()}") from None
