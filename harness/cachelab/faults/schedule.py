"""Firing faults at their times, and healing each when it is due."""

import threading
import time
from collections.abc import Sequence
from typing import Self

from cachelab.errors import CachelabError
from cachelab.faults import catalogue
from cachelab.faults.healing import heal
from cachelab.faults.strike import Strike
from cachelab.lab.lab import Lab
from cachelab.spec.faults import Fault


class Schedule:
    """A thread per fault, so that one that is slow to confirm delays no other.

    Leaving the block heals whatever is still active, and waits for that.
    """

    def __init__(
        self,
        lab: Lab,
        faults: Sequence[Fault],
        start_ns: int,
        end_ns: int,
        hot_key: str | None = None,
    ) -> None:
        self.problems: list[str] = []
        """Faults that could not be injected or healed, and why."""
        self._lab = lab
        self._start_ns, self._end_ns = start_ns, end_ns
        self._stopped = threading.Event()
        self._strikes = [Strike(lab, fault.do, hot_key) for fault in faults]
        self._threads = [
            threading.Thread(target=self._fire, args=pair, daemon=True)
            for pair in zip(self._strikes, faults, strict=True)
        ]
        self._crashes: list[Exception] = []

    def __enter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        for strike in self._strikes:
            strike.ending.set()
        for thread in self._threads:
            thread.join()
        if self._crashes:
            raise self._crashes[0]

    def _fire(self, strike: Strike, fault: Fault) -> None:
        if self._stopped.wait(self._seconds_until(self._start_ns) + fault.at.total_seconds()):
            self.problems.append(f"{fault.do} never fired")
            return
        left_s = self._seconds_until(self._end_ns)
        length_s = min(fault.length.total_seconds(), left_s) if fault.length else left_s
        timer = threading.Timer(length_s, strike.ending.set)
        timer.start()
        try:
            try:
                catalogue.inject(strike, fault)
                if fault.lasting:
                    strike.ending.wait()
            finally:
                timer.cancel()
                heal(self._lab, [strike.id])
        except CachelabError as error:
            self.problems.append(f"{fault.do}: {error}")
        except Exception as error:
            self._crashes.append(error)

    @staticmethod
    def _seconds_until(moment_ns: int) -> float:
        return (moment_ns - time.monotonic_ns()) / 1e9
