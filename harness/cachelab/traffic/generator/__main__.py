"""Started by the driver, with its end of a socket pair as standard input."""

import locust  # noqa: F401  It patches the standard library, so it comes first.

# isort: split
import os
import resource
import socket
from contextlib import suppress

from locust.log import setup_logging

from cachelab.traffic.channel import Channel
from cachelab.traffic.generator.conductor import conduct
from cachelab.traffic.generator.process import Process

# Each request in flight holds a socket. macOS refuses more than its own per-process maximum.
_, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
for wanted in (10_240, 200_000, hard_limit):
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))

setup_logging("INFO")  # type: ignore[no-untyped-call]
driver = socket.socket(fileno=os.dup(0))
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
Process(Channel(driver)).run(conduct)
