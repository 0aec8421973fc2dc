"""Probes: change a cached key, then watch each instance until it serves the new value."""

import math
from collections import deque
from contextlib import suppress
from functools import partial
from itertools import count

import gevent
from gevent.event import Event
from gevent.pool import Group

from cachelab.errors import LabError
from cachelab.spec.base import to_ns
from cachelab.traffic.call import Call
from cachelab.traffic.generator.gateway import Gateway
from cachelab.traffic.generator.load import sleep_until
from cachelab.traffic.generator.persevere import each_at_once
from cachelab.traffic.generator.service import Service
from cachelab.traffic.pacing import Pacer, PollBudget

_CACHING_LEAD_NS = 100_000_000
_CACHING_READS = 3
_LATER_LOOKS_S = (0.05, 0.45)
_ERROR_GAP_NS = 20_000_000
_REPLACEMENT_PAUSE_S = 1


class Prober:
    """A key is used again only once every instance has served its last value."""

    def __init__(self, service: Service) -> None:
        job = service.job
        self._service = service
        self._settings = job.workload.probes
        self._names = map(job.keys("probe").name, count())
        # Enough to keep to the schedule even if no window ever closes. New keys cannot be made
        # when they are needed: they would not reach a region that is cut off.
        held = min(job.duration, 2 * (self._settings.give_up_after + job.workload.timeout))
        stock = math.ceil(self._settings.rate * held.total_seconds())
        self.keys = [next(self._names) for _ in range(stock)]
        self._may_run_out = held < job.duration
        self._ready = deque(self.keys)
        budget = PollBudget(self._settings.max_polls_per_s)
        self._pacers = {gateway: Pacer(budget, job.seed) for gateway in service.gateways}
        self._load_ended = Event()
        self._stop_ns = 0

    def run(self, start_ns: int) -> None:
        """Start probes on schedule until the load ends, then let the open ones close."""
        duration = self._service.job.duration
        end_ns = start_ns + to_ns(duration)
        self._stop_ns = end_ns + to_ns(self._settings.grace)
        probes = Group()
        for turn in count() if self._settings.rate else ():
            due_ns = start_ns + _CACHING_LEAD_NS + round(turn * 1e9 / self._settings.rate)
            if due_ns >= end_ns:
                break
            sleep_until(due_ns - _CACHING_LEAD_NS)
            if self._ready:
                probes.spawn(self._probe, self._ready.popleft(), turn, due_ns)
        sleep_until(end_ns)
        self._load_ended.set()
        probes.join()

    def _probe(self, key: str, turn: int, due_ns: int) -> None:
        service = self._service
        caching = [gevent.spawn(self._cache, gateway, key, due_ns) for gateway in service.gateways]
        sleep_until(due_ns)
        failovers = service.database.failovers
        write = Call("write", key, "probe", next(service.tokens), due_ns=due_ns)
        service.near_primary(turn, key).ask(write)
        if write.outcome == "ok":
            watch = partial(self._watch, write, failovers)
            is_reusable = all(each_at_once(watch, service.gateways))
        else:
            is_reusable = write.outcome == "fail" and write.error is not None
        gevent.joinall(caching)
        if is_reusable:
            self._ready.append(key)
        elif self._may_run_out:
            self._replace(turn)

    def _cache(self, gateway: Gateway, key: str, due_ns: int) -> None:
        """Read until the service says that it was a hit or, if it never says, twice."""
        for reads in range(_CACHING_READS):
            read = self._service.read(gateway, key, "probe")
            is_cached = read.tier in ("cache", "gutter") or (read.tier is None and reads > 0)
            if is_cached or read.end_ns + _ERROR_GAP_NS >= due_ns:
                return
            sleep_until(read.end_ns + _ERROR_GAP_NS // 2)

    def _watch(self, write: Call, failovers: int, gateway: Gateway) -> bool:
        """Whether the instance came to serve the write, and still did later."""
        pacer, window = self._pacers[gateway], object()
        stop_ns = min(self._stop_ns, write.end_ns + to_ns(self._settings.give_up_after))
        pacer.opened(write.end_ns / 1e9)
        lower_bound_s, looks_s = 0.0, deque(_LATER_LOOKS_S)
        is_open = True
        while True:
            read = self._service.read(gateway, write.key, "probe")
            if read.outcome == "ok" and read.token == write.token:
                if is_open:
                    pacer.closed(window, lower_bound_s)
                    is_open = False
                if not looks_s:
                    return True
                # A stale refill can follow a fresh read.
                if self._load_ended.wait(looks_s.popleft()):
                    looks_s.clear()
                continue
            if failovers != self._service.database.failovers:
                failovers = self._service.database.failovers
                stop_ns = 0 if self._was_lost(write) else stop_ns
            if read.end_ns >= stop_ns:
                pacer.closed(window, None)
                return False
            age_s, is_open = (read.start_ns - write.end_ns) / 1e9, True
            gap_ns = round(pacer.gap_s(window, age_s, read.start_ns / 1e9) * 1e9)
            if read.outcome == "ok":
                lower_bound_s = age_s
            else:
                gap_ns = max(gap_ns, _ERROR_GAP_NS)
            sleep_until(min(read.start_ns + gap_ns, stop_ns))

    def _was_lost(self, write: Call) -> bool:
        with suppress(LabError):
            return self._service.database.truth([write.key], 1)[write.key] != write.token
        return False

    def _replace(self, turn: int) -> None:
        """Add a key for one that was retired, once every instance can see it."""
        service, unseen, created = self._service, self._service.gateways, None
        pause_s = _REPLACEMENT_PAUSE_S
        while unseen:
            if self._load_ended.wait(pause_s):
                return
            pause_s *= 2  # a long outage retires many keys
            if created and created.outcome == "ok":
                key, token = created.key, created.token
                unseen = [
                    each for each in unseen if service.read(each, key, "setup").token != token
                ]
            else:
                created = service.create(service.near_primary(turn), next(self._names))
        self._ready.append(key)
