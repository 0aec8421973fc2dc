import json
from collections import Counter

import pytest

from tests.traffic.bench import REQUESTS

pytestmark = pytest.mark.servers
KEYS = {f"k0-{index}" for index in range(320)}


def cache_in(app, multi_get):
    """Returns the keys that it holds. `multi_get` is what one does to it."""
    cached = set()

    def serve(handler):
        if "?keys=" not in handler.path:
            tier = "hit" if handler.key in cached else "miss"
            cached.add(handler.key)
            return handler.raw(f"HTTP/1.1 404 X\r\nContent-Length: 0\r\nX-Cache: {tier}\r\n\r\n")
        keys = handler.path.partition("=")[2].split(",")
        cached.update({"fills": keys, "fills a few": keys[:10]}.get(multi_get, ()))
        wrong = json.dumps(dict.fromkeys(keys, "never written"))
        return handler.answer(500) if multi_get == "fails" else handler.answer(200, wrong)

    app.intercept = serve
    return cached


def requests_to(app):
    return Counter("multi_get" if "?keys=" in path else "read" for _, _, path, _ in app.arrivals)


@pytest.mark.parametrize("in_west", ["bypasses", "fills a few", "fails"])
def test_batches_stand_in_for_reads_only_where_they_fill_the_same_cache(bench, in_west):
    east, west = cache_in(bench.east, "fills"), cache_in(bench.west, in_west)
    with bench.seeded(keys=len(KEYS)) as traffic:
        traffic.warm()
    assert east == west == KEYS
    assert requests_to(bench.east) == {"multi_get": 7, "read": 7}
    assert requests_to(bench.west)["multi_get"] <= 4
    assert bench.history(op="read")["value"].is_null().all()


def test_a_service_that_does_not_name_its_hits_gets_no_batches(bench):
    east = cache_in(bench.east, "fills")
    silent = REQUESTS | {"read": {"path": "/links/${key}"}}
    with bench.seeded(api={"requests": silent}, keys=20) as traffic:
        traffic.warm()
    assert len(east) == 20
    assert requests_to(bench.east) == {"read": 20}
