"""Forking a generator for each request, until the command that asks for them ends."""

import os
import resource
import signal
import socket
from contextlib import suppress
from typing import NoReturn

from gevent.monkey import get_original
from gevent.os import fork_gevent
from locust.log import setup_logging

from cachelab.traffic.channel import Channel
from cachelab.traffic.forker import PID_BYTES
from cachelab.traffic.generator.conductor import conduct
from cachelab.traffic.generator.process import Process
from cachelab.traffic.job import Job

# Unpatched, so that no event loop runs before a fork.
_set_handler = get_original("signal", "signal")
_BlockingSocket = get_original("socket", "socket")


def serve_forks() -> None:
    """A request carries the generator's end of a channel, and its log."""
    _allow_many_sockets()
    Job.model_rebuild()  # once, and not in each generator
    control = _BlockingSocket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _set_handler(signal.SIGCHLD, signal.SIG_IGN)  # leaves no zombies
    with suppress(ConnectionError):
        while descriptors := socket.recv_fds(control, 1, 2)[1]:
            if (pid := fork_gevent()) == 0:
                control.close()
                _become_generator(*descriptors)
            for descriptor in descriptors:
                os.close(descriptor)
            control.sendall(pid.to_bytes(PID_BYTES))


def _become_generator(channel: int, log: int) -> NoReturn:
    os.setsid()
    _set_handler(signal.SIGCHLD, signal.SIG_DFL)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)
    os.set_inheritable(channel, False)
    setup_logging("INFO")  # type: ignore[no-untyped-call]
    Process(Channel(socket.socket(fileno=channel))).run(conduct)


def _allow_many_sockets() -> None:
    """Each request in flight holds one. macOS refuses more than its own per-process maximum."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    for wanted in (10_240, 200_000, hard_limit):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard_limit))
