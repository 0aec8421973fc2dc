"""The HTTP API, as a plain ASGI application."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote_to_bytes

import orjson

from cachelab.reference.database.links import Save, Write
from cachelab.reference.database.pool import OutcomeUnknownError, UnavailableError
from cachelab.reference.reads.reader import Reader, Tier, Values

MAX_KEY_BYTES = 1024
MAX_KEYS = 1000
MAX_VALUE_BYTES = 1024 * 1024

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Headers = list[tuple[bytes, bytes]]
Response = tuple[int, Headers, bytes]

_TEXT = [(b"content-type", b"text/plain; charset=utf-8")]
_JSON = [(b"content-type", b"application/json")]
_SERVED_BY = {tier: [(b"x-cache", tier.word.encode())] for tier in Tier}


class BadRequestError(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(
        self,
        reader: Reader,
        write: Save,
        healthy: Callable[[], Awaitable[bool]],
    ) -> None:
        self._reader = reader
        self._write = write
        self._healthy = healthy

    async def __call__(
        self, scope: Message, receive: Receive, send: Callable[[Message], Awaitable[None]]
    ) -> None:
        try:
            status, headers, body = await self._route(scope, receive)
        except BadRequestError as error:
            status, headers, body = _plain(error.status, error)
        except UnavailableError as error:
            status, headers, body = _plain(503, error)
        except OutcomeUnknownError as error:
            status, headers, body = _plain(503 if scope["method"] == "GET" else 504, error)
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    def _route(self, scope: Message, receive: Receive) -> Awaitable[Response]:
        method, path = scope["method"], scope["raw_path"]
        if path.startswith(b"/links/"):
            code = _code(path[len(b"/links/") :])
            if method == "GET":
                return self._get(code)
            if method in ("PUT", "DELETE"):
                return self._change(code, scope, receive)
        elif path not in (b"/links", b"/health"):
            raise BadRequestError("no such path", 404)
        elif method == "GET":
            return self._get_many(scope) if path == b"/links" else self._health()
        raise BadRequestError(f"{method} is not allowed here", 405)

    async def _get(self, code: bytes) -> Response:
        values: Values = {}
        headers = _TEXT + _SERVED_BY[await self._reader.read((code,), values)]
        value = values[code]
        return (404, headers, b"") if value is None else (200, headers, value)

    async def _get_many(self, scope: Message) -> Response:
        listed = (_parameter(scope, b"keys") or b"").split(b",")
        if len(listed) > MAX_KEYS:
            raise BadRequestError(f"more than {MAX_KEYS} keys")
        values: Values = {}
        tier = await self._reader.read(list(dict.fromkeys(map(_code, listed))), values)
        texts = {code.decode(): None if v is None else v.decode() for code, v in values.items()}
        return 200, _JSON + _SERVED_BY[tier], orjson.dumps(texts)

    async def _change(self, code: bytes, scope: Message, receive: Receive) -> Response:
        url = _text(await _body(receive), "value") if scope["method"] == "PUT" else None
        dry_run = _parameter(scope, b"dry_run")
        if dry_run not in (None, b"0", b"1"):
            raise BadRequestError("dry_run must be 0 or 1")
        await self._write(Write(code.decode(), url, dry_run == b"1"))
        return _plain(409, "dry run: rolled back") if dry_run == b"1" else (204, [], b"")

    async def _health(self) -> Response:
        return _plain(200, "ok") if await self._healthy() else _plain(503, "not ready")


def _plain(status: int, message: object) -> Response:
    return status, _TEXT, f"{message}\n".encode()


def _parameter(scope: Message, name: bytes) -> bytes | None:
    """Still percent-encoded, so that a comma inside a key differs from one between keys."""
    pairs = (pair.partition(b"=") for pair in scope["query_string"].split(b"&"))
    given = [value for key, _, value in pairs if key == name]
    if len(given) > 1:
        raise BadRequestError(f"{name.decode()} is given more than once")
    return given[0] if given else None


def _code(quoted: bytes) -> bytes:
    code = unquote_to_bytes(quoted)
    if not 0 < len(code) <= MAX_KEY_BYTES:
        raise BadRequestError(f"a key must have 1 to {MAX_KEY_BYTES} bytes")
    _text(code, "key")
    return code


def _text(data: bytes, what: str) -> str:
    if 0 in data:
        raise BadRequestError(f"the {what} has a NUL character, which Postgres cannot store")
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise BadRequestError(f"the {what} is not UTF-8") from None


async def _body(receive: Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] != "http.request":
            raise BadRequestError("the client left before the value was complete")
        body += message.get("body", b"")
        if len(body) > MAX_VALUE_BYTES:
            raise BadRequestError(f"the value has more than {MAX_VALUE_BYTES} bytes", 413)
        if not message.get("more_body"):
            return bytes(body)
