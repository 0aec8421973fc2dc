from urllib.parse import parse_qs

import orjson
import pytest

from cachelab.spec.requests import Request
from cachelab.spec.tokens import value_of
from cachelab.traffic.call import Call
from cachelab.traffic.mapping import Endpoint

TOKEN = "v0-w0-1-30b"
VALUE = value_of(TOKEN)
AWKWARD = 'a "b"&c=/${value}%\r\né'


def endpoint(action, integer_keys=False, **request):
    return Endpoint(action, Request(**{"path": "/"} | request), "app:80", integer_keys)


def rendered(key=AWKWARD, **request):
    head, _, body = (
        endpoint("write", method="PUT", **request).render(key, AWKWARD).partition(b"\r\n\r\n")
    )
    assert head.endswith(b"content-length: %d" % len(body))
    return head.decode().split("\r\n"), body


def test_keys_and_values_stay_text():
    lines, _ = rendered(path="/é x/${key}?v=${value}", headers={"X-Key": "${key}"})
    escaped = "a%20%22b%22%26c%3D%2F%24%7Bvalue%7D%25%0D%0A%C3%A9"
    assert lines[0] == f"PUT /%C3%A9%20x/{escaped}?v={escaped} HTTP/1.1"
    assert len(lines) == 4
    _, body = rendered(json={"a": ["${key}", "<${value}>", 1]})
    assert orjson.loads(body) == {"a": [AWKWARD, f"<{AWKWARD}>", 1]}
    _, body = rendered(body='{"a": "${key}"}', headers={"Content-Type": "application/json"})
    assert orjson.loads(body) == {"a": AWKWARD}
    assert parse_qs(rendered(form={"a": "${value}"})[1].decode()) == {"a": [AWKWARD]}


def test_integer_keys_are_numbers_in_json():
    assert rendered("7", json={"id": "${key}"}, integer_keys=True)[1] == b'{"id":7}'
    assert rendered("7,8", json="${keys}", integer_keys=True)[1] == b"[7,8]"


def answered(action, code, /, reply=None, headers=None, **request):
    call = Call(action, "a,b", "load", status=code, reply=orjson.dumps(reply))
    endpoint(action, **request).interpret(call, headers or {})
    return call


@pytest.mark.parametrize(
    ("place", "reply", "expected"),
    [
        ({"json": "data.0.url"}, {"data": [{"url": VALUE}]}, ("ok", TOKEN)),
        ({"json": "data.0.url"}, {"data": []}, ("ok", None)),
        ({"json": "data.url"}, {"data": None}, ("ok", None)),
        ({"json": "data.url"}, {"errors": "down"}, ("unknown", None)),
        ({"pattern": "<b>(.*)</b>"}, f"<b>{VALUE}</b>", ("ok", TOKEN)),
        ({"header": "location"}, None, ("ok", TOKEN)),
        ({"header": "etag"}, None, ("unknown", None)),
    ],
)
def test_where_the_value_sits(place, reply, expected):
    call = answered("read", 302, reply, {b"Location": VALUE.encode()}, status=[302], value=place)
    assert (call.outcome, call.token) == expected


def test_a_multi_get_is_an_object_or_an_array():
    assert answered("multi_get", 200, {"b": VALUE}).tokens == [None, TOKEN]
    assert answered("multi_get", 200, [{"u": VALUE}, None], value={"each": "u"}).tokens == [
        TOKEN,
        None,
    ]
    assert answered("multi_get", 200, [VALUE]).outcome == "unknown"


@pytest.mark.parametrize(
    ("action", "status", "outcome", "is_error"),
    [
        ("abort", 409, "fail", False),
        ("abort", 204, "ok", False),
        ("abort", 503, "fail", True),
        ("abort", 500, "unknown", True),
        ("write", 404, "fail", False),
        ("write", 302, "unknown", True),
        ("insert", 404, "unknown", True),
        ("multi_get", 404, "unknown", True),
    ],
)
def test_statuses(action, status, outcome, is_error):
    call = answered(action, status, not_applied=[503], status=[409])
    assert (call.outcome, bool(call.error)) == (outcome, is_error)
