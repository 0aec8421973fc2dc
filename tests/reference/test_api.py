import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import psycopg2
import pytest

from cachelab.reference.api import MAX_VALUE_BYTES
from cachelab.reference.assembly.app import WRITE_CONNECTIONS
from cachelab.reference.cache.slots import key_slot
from cachelab.reference.migrate import migrate
from tests.reference.conftest import Region
from tests.reference.servers import Postgres, Servers, until

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def region(shared):
    with Servers() as servers:
        database = Postgres(servers, copy_of=shared.template)
        migrate(database.url)  # for the second time
        region = Region(servers, database.url, database.url, shared.shards, [])
        region.database = database
        yield region


def test_put_get_delete(region):
    assert region.get("a") == (404, b"", "database")
    assert region.get("a") == (404, b"", "cache")
    region.put("a", "one")
    region.caches("a", "one")
    assert region.request("DELETE", "/links/a").status == 204
    region.caches("a", None)


@pytest.mark.parametrize("key", ["a/b,c d+%", "{x}y", "{}{x}", "a{b", "é'\"\\", "NULL"])
def test_keys_are_opaque(region, shared, key):
    assert key_slot(key.encode()) == shared.shards[0].call("CLUSTER", "KEYSLOT", key)
    region.seed(quote(key, safe=""), "value")
    reply = region.request("GET", f"/links?keys={quote(key, safe='')}")
    assert json.loads(reply.body) == {key: "value"}


@pytest.mark.parametrize("value", ["", "n", "ü\r\n", "x" * MAX_VALUE_BYTES], ids=len)
def test_values_are_opaque(region, value):
    region.put("opaque", value.encode())
    region.caches("opaque", value)


def test_multi_get_takes_one_query_and_every_entry_expires(region, shared):
    region.seed("m0", "zero")
    region.database.sql("select pg_stat_statements_reset()")
    keys = [f"m{number}" for number in range(20)]
    path = "/links?keys=" + ",".join(keys * 2)
    first, second = region.request("GET", path), region.request("GET", path)
    assert json.loads(first.body) == dict.fromkeys(keys) | {"m0": "zero"} == json.loads(second.body)
    assert (first.tier, second.tier) == ("database", "cache")
    counted = "select sum(calls) from pg_stat_statements where query ~* 'select.*links'"
    assert region.database.sql(counted) == [(1,)]
    for shard in shared.shards:
        assert min(shard.call("TTL", key) for key in shard.call("KEYS", "link:m*")) > 0


def test_a_dry_run_leaves_nothing(region):
    assert region.request("PUT", "/links/dry?dry_run=1", "never").status == 409
    region.put("after-dry", "x")
    assert region.database.sql("select url from links where code ~ 'dry'") == [("x",)]


def test_half_an_upload_is_not_stored(region):
    with socket.create_connection(("127.0.0.1", region.app.port)) as client:
        client.sendall(b"PUT /links/half HTTP/1.1\r\nhost: x\r\ncontent-length: 9\r\n\r\nhalf")
        client.shutdown(socket.SHUT_WR)
        client.recv(1000)
    region.seed("after-half", "x")
    assert region.get("half").status == 404


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", "/links/", None, 400),
        ("GET", "/links/%ff", None, 400),
        ("GET", "/links/a%00", None, 400),
        pytest.param("GET", "/links/" + "k" * 1025, None, 400, id="long key"),
        ("GET", "/links", None, 400),
        ("GET", "/links?keys=a,,b", None, 400),
        ("GET", "/links?keys=a&keys=b", None, 400),
        pytest.param("GET", "/links?keys=a" + ",a" * 1000, None, 400, id="many keys"),
        ("PUT", "/links/a", b"\xff", 400),
        ("PUT", "/links/a", b"\0", 400),
        ("PUT", "/links/a?dry_run=true", b"x", 400),
        pytest.param("PUT", "/links/a", b"x" * (MAX_VALUE_BYTES + 1), 413, id="large value"),
        ("POST", "/links/a", b"x", 405),
        ("GET", "/other", None, 404),
    ],
)
def test_bad_requests(region, method, path, body, status):
    assert region.request(method, path, body).status == status


def test_changes_made_in_sql_are_invalidated(region):
    region.seed("old", "moved")
    region.caches("new", None)
    region.database.sql("update links set code = 'new' where code = 'old'")
    region.caches("old", None)
    region.caches("new", "moved")
    region.database.sql("truncate links")
    region.caches("new", None)


def test_more_writes_than_connections_all_arrive(region):
    count = 3 * WRITE_CONNECTIONS
    blocked = "select count(*) from pg_locks where not granted"
    with ThreadPoolExecutor(count) as threads, closing(psycopg2.connect(region.database.url)) as db:
        db.cursor().execute("lock links")
        writes = []
        for number in range(count):
            writes.append(threads.submit(region.put, f"w{number}", str(number)))
            # One at a time, or writes that arrive together would share a connection.
            if number < WRITE_CONNECTIONS:
                until(lambda: region.database.sql(blocked) == [(len(writes),)])
        db.rollback()
        for write in writes:
            write.result()
    assert region.database.sql("select count(*) from links where code = 'w' || url") == [(count,)]
