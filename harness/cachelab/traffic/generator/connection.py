"""Keep-alive HTTP connections, driven by the event loop with no greenlet per request."""

import _socket  # gevent leaves this one unpatched
from collections import deque
from collections.abc import Callable
from time import monotonic_ns
from typing import Any

import gevent
import httptools

from cachelab.traffic.call import Call
from cachelab.traffic.mapping import Headers, find_header

_READABLE, _WRITABLE = 1, 2
_RECEIVE_BYTES = 65536
_MAX_REPLY_BYTES = 256_000_000
_TIMEOUT_CHECK_S = 0.02
# Servers close idle connections after 2 s or more. Closing first avoids racing with them.
_IDLE_LIMIT_NS = 1_000_000_000
_RECENTLY_OPEN_NS = 1_000_000


class ConnectionPool:
    """Sends each request once, on an idle connection or a new one."""

    def __init__(
        self, host: str, port: int, timeout_ns: int, done: Callable[[Call, Headers | None], None]
    ) -> None:
        self.address = (host, port)
        self.done = done
        """Gets each call back, with its reply's headers or with None and its error set."""
        self.idle: deque[_Connection] = deque()
        self.open: set[_Connection] = set()
        self._timeout_ns = timeout_ns
        self.loop: Any = gevent.get_hub().loop
        # Below I/O, so that a reply that has arrived is never taken for a timeout.
        self._timer: Any = self.loop.timer(_TIMEOUT_CHECK_S, _TIMEOUT_CHECK_S, priority=-1)

    def send(self, call: Call, request: bytes) -> None:
        """Never blocks."""
        while self.idle:
            connection = self.idle.pop()
            if connection.is_open(call.start_ns):
                connection.send(call, request)
                return
            connection.close()
        try:
            connection = _Connection(self)
        except OSError as error:
            call.not_sent(error.strerror or str(error))
            self.done(call, None)
            return
        if not self._timer.active:
            self._timer.start(self._expire)
        connection.connect(call, request)

    def _expire(self) -> None:
        now_ns = monotonic_ns()
        while self.idle and now_ns - self.idle[0].since_ns > _IDLE_LIMIT_NS:
            self.idle.popleft().close()
        due_ns = now_ns - self._timeout_ns
        for connection in [each for each in self.open if each.call and each.since_ns < due_ns]:
            connection.fail("timed out")
        if not self.open:
            self._timer.stop()


class _Connection:
    def __init__(self, pool: ConnectionPool) -> None:
        self._pool = pool
        self._socket = _socket.socket()
        self._socket.setblocking(False)
        self._socket.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
        loop = pool.loop
        self._readable = loop.io(self._socket.fileno(), _READABLE)
        self._writable = loop.io(self._socket.fileno(), _WRITABLE)
        self.call: Call | None = None
        self.since_ns = 0
        self._unsent = b""
        self._has_sent = False
        self._headers: Headers = {}
        self._body: list[bytes] = []
        self._received_bytes = 0
        self._status = 0
        self._is_complete = self._keep_alive = False
        # httptools looks its callbacks up by name, once.
        self.on_header = self._headers.__setitem__
        self.on_body = self._body.append
        self._parser = httptools.HttpResponseParser(self)
        pool.open.add(self)

    def connect(self, call: Call, request: bytes) -> None:
        self.call, self.since_ns, self._unsent = call, call.start_ns, request
        try:
            self._socket.connect(self._pool.address)
        except BlockingIOError:
            pass
        except OSError as error:
            self.fail(error.strerror or str(error))
            return
        self._writable.start(self._send_rest)

    def send(self, call: Call, request: bytes) -> None:
        self.call, self.since_ns, self._unsent = call, call.start_ns, request
        self._has_sent = False
        self._send_rest()

    def is_open(self, now_ns: int) -> bool:
        """For an idle connection, whose server may have closed it since the loop last looked."""
        if now_ns - self.since_ns < _RECENTLY_OPEN_NS:
            return bool(self._readable.active)
        try:
            self._socket.recv(1)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def fail(self, why: str) -> None:
        call = self.call
        self.close()
        if call:
            if self._has_sent:
                call.error = why
            else:
                call.not_sent(why)
            self._pool.done(call, None)

    def close(self) -> None:
        if self in self._pool.open:
            self._pool.open.remove(self)
            self.call = None
            for watcher in (self._readable, self._writable):
                watcher.stop()
                watcher.close()
            self._socket.close()
            del self._parser  # it refers back to us

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_message_complete(self) -> None:
        if self._status >= 200:  # 1xx replies precede the real one
            self._is_complete = True
            self._keep_alive = self._parser.should_keep_alive()

    def _send_rest(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
            self._has_sent = True
        except BlockingIOError:
            pass
        except OSError as error:
            self.fail(error.strerror or str(error))
            return
        if self._unsent:
            self._writable.start(self._send_rest)
        elif self._writable.active:
            self._writable.stop()
        if not self._readable.active:
            self._readable.start(self._receive)

    def _receive(self) -> None:
        if self.call is None:
            self.close()
            return
        try:
            data = self._socket.recv(_RECEIVE_BYTES)
            self._parser.feed_data(data)
        except BlockingIOError:
            return
        except OSError as error:
            self.fail(error.strerror or str(error))
            return
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.fail(f"the reply is not HTTP: {error}")
            return
        if self._is_complete or (not data and self._ends_at_close()):
            self._deliver(self.call)
        elif not data:
            self.fail("the connection was closed before the reply ended")
        else:
            self._received_bytes += len(data)
            if self._received_bytes > _MAX_REPLY_BYTES:
                self.fail(f"the reply is over {_MAX_REPLY_BYTES:,} bytes")

    def _ends_at_close(self) -> bool:
        framing = (b"content-length", b"transfer-encoding")
        return self._status >= 200 and not any(find_header(self._headers, name) for name in framing)

    def _deliver(self, call: Call) -> None:
        call.status, call.reply, headers = self._status, b"".join(self._body), self._headers.copy()
        if self._keep_alive and not self._unsent:
            self._headers.clear()
            self._body.clear()
            self._status = self._received_bytes = 0
            self._is_complete = self._keep_alive = False
            self.call, self.since_ns = None, monotonic_ns()
            self._pool.idle.append(self)
        else:
            self.close()
        self._pool.done(call, headers)
