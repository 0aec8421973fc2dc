"""A stand-in for the Docker engine's socket, which a test can take away from one command."""

import select
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer


class EngineProxy(ThreadingUnixStreamServer):
    """Relays to the engine while `is_up`, and hangs up on everyone otherwise."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, path, engine_path):
        super().__init__(str(path), _Relay)
        self.url, self.engine_path, self.is_up = f"unix://{path}", engine_path, True
        self.stops_at = None
        """The engine stops once a request has these bytes."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relay(BaseRequestHandler):
    def handle(self):
        proxy = self.server
        with socket.socket(socket.AF_UNIX) as engine, suppress(OSError):
            engine.connect(proxy.engine_path)
            other_end = {self.request: engine, engine: self.request}
            while True:
                [source, *_], _, _ = select.select(other_end, [], [])
                data = source.recv(65536)
                if source is self.request and proxy.stops_at and proxy.stops_at in data:
                    proxy.is_up, proxy.stops_at = False, None
                if not (data and proxy.is_up):
                    return
                other_end[source].sendall(data)
