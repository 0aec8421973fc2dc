"""A mapped request, as bytes to send and as the meaning of its reply."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote, urlencode

import orjson

from cachelab.history.schema import CHOICES, TIER_ALIASES
from cachelab.spec.requests import Request
from cachelab.spec.template import fill
from cachelab.spec.tokens import token_of
from cachelab.traffic.call import READS, Action, Call

Headers = dict[bytes, bytes]

_TIERS = {tier.encode(): tier for tier in CHOICES["tier"]}
_TIERS |= {alias.encode(): tier for alias, tier in TIER_ALIASES.items()}
_URL_SYNTAX = "/?&=%:@!$'()*+,;[]{}"
_FORM = "application/x-www-form-urlencoded"


def find_header(headers: Headers, name: bytes) -> bytes | None:
    """A header's value, given its name in lower case."""
    if name in headers:
        return headers[name]
    return next((value for found, value in headers.items() if found.lower() == name), None)


class Endpoint:
    """One action of one instance."""

    def __init__(
        self, action: Action, request: Request, authority: str, integer_keys: bool
    ) -> None:
        self._action = action
        self._request = request
        self._integer_keys = integer_keys
        self._path = quote(request.path, safe=_URL_SYNTAX)
        self._done = frozenset(request.status or range(200, 300)).difference(
            request.absent, request.not_applied
        )
        self._tier_header = (request.tier_header or "").lower().encode()
        headers = {"host": authority}
        if request.json_body is not None:
            headers["content-type"] = "application/json"
        elif request.form is not None:
            headers["content-type"] = _FORM
        elif request.body is not None:
            headers["content-type"] = "text/plain; charset=utf-8"
        headers |= {name.lower(): value for name, value in request.headers.items()}
        self._content_type = headers.get("content-type", "")
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in headers.items())

    def render(self, key: str, value: str = "") -> bytes:
        """The whole request. A multi-get's `key` is its keys, joined by commas."""
        plain = {"key": key, "keys": key, "value": value}
        path = _fill_escaped(self._path, plain, lambda text: quote(text, safe=","))
        headers = _fill_escaped(self._headers, plain, _header_text)
        if (body := self._body(plain)) or self._request.method != "GET":
            headers += f"content-length: {len(body)}\r\n"
        return f"{self._request.method} {path} HTTP/1.1\r\n{headers}\r\n".encode() + body

    def interpret(self, call: Call, headers: Headers) -> None:
        """Set a call's outcome, and what it read, from its status and reply."""
        status = call.status
        if self._tier_header and (tier := find_header(headers, self._tier_header)):
            call.tier = _TIERS.get(tier.lower())
        if status in self._done:
            call.outcome = "fail" if self._action == "abort" else "ok"
            if self._action in READS:
                try:
                    self._read(call, headers)
                except (LookupError, TypeError, ValueError) as error:
                    call.outcome = "unknown"
                    call.error = f"the reply has no value where `value` says: {error!r:.100}"
        elif status in self._request.absent and self._action not in ("insert", "multi_get"):
            call.outcome = "ok" if self._action == "read" else "fail"
        elif status in self._request.not_applied:
            call.outcome, call.error = "fail", f"status {status}"
        elif self._action == "abort" and status < 300:
            call.outcome = "ok"
        else:
            call.error = f"status {status}"

    def _body(self, plain: dict[str, str]) -> bytes:
        request = self._request
        if request.json_body is not None:
            return orjson.dumps(self._fill_json(request.json_body, plain))
        if request.form is not None:
            fields = {fill(name, plain): fill(text, plain) for name, text in request.form.items()}
            return urlencode(fields).encode()
        escape: Callable[[str], str] = str
        if "json" in self._content_type:
            escape = _json_text
        elif _FORM in self._content_type:
            escape = quote
        return _fill_escaped(request.body or "", plain, escape).encode()

    def _fill_json(self, node: object, plain: dict[str, str]) -> object:
        typed = int if self._integer_keys else str
        match node:
            case "${key}":
                return typed(plain["key"])
            case "${keys}":
                return [typed(key) for key in plain["keys"].split(",")]
            case str():
                return fill(node, plain)
            case list():
                return [self._fill_json(item, plain) for item in node]
            case dict():
                return {fill(name, plain): self._fill_json(node[name], plain) for name in node}
        return node

    def _read(self, call: Call, headers: Headers) -> None:
        place = self._request.value
        if self._action == "multi_get":
            found = _follow(orjson.loads(call.reply), place.json_path)
            keys = call.key.split(",")
            entries = [found.get(key) for key in keys] if isinstance(found, dict) else found
            if not isinstance(entries, list) or len(entries) != len(keys):
                raise ValueError("neither an object by key nor an array with an entry per key")
            call.tokens = [self._token(_follow(entry, place.each)) for entry in entries]
        elif place.json_path is not None:
            call.token = self._token(_follow(orjson.loads(call.reply), place.json_path))
        else:
            raw = (
                find_header(headers, place.header.lower().encode()) if place.header else call.reply
            )
            if raw is None:
                raise KeyError(place.header)
            call.token = self._token(raw.decode(errors="replace"))

    def _token(self, value: object) -> str | None:
        if value is None:
            return None
        text = str(value)
        if (pattern := self._request.value.pattern) and (match := pattern.search(text)):
            return token_of(match[1])
        return token_of(text)


def _fill_escaped(template: str, plain: dict[str, str], escape: Callable[[str], str]) -> str:
    if "${" not in template:
        return template
    used = {name: escape(text) for name, text in plain.items() if f"${{{name}}}" in template}
    return fill(template, used)


def _header_text(text: str) -> str:
    return text if text.isprintable() else quote(text)


def _json_text(text: str) -> str:
    return orjson.dumps(text).decode()[1:-1]


def _follow(node: Any, path: str | None) -> Any:
    """Walk a dotted path. A null or an empty array on the way means absent."""
    for step in path.split(".") if path else ():
        if node is None or node == []:
            return None
        node = node[int(step) if isinstance(node, list) else step]
    return node
