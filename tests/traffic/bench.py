"""Two apps and a database, with short ways to aim traffic at them and read what was recorded."""

import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import psutil

from cachelab.history.folder import RunFolder
from cachelab.history.schema import HISTORY
from cachelab.traffic.driver import Traffic
from cachelab.traffic.job import Job
from tests.traffic.apps import App, Links

REQUESTS = {
    "read": {"path": "/links/${key}", "not_applied": [503], "tier_header": "x-cache"},
    "multi_get": {"path": "/links?keys=${keys}"},
    "write": {"method": "PUT", "path": "/links/${key}", "body": "${value}", "not_applied": [503]},
    "delete": {"method": "DELETE", "path": "/links/${key}"},
    "abort": {
        "method": "PUT",
        "path": "/links/${key}?dry_run=1",
        "body": "${value}",
        "status": [409],
    },
}
SQL = {
    "truth": "select url from links where code = ${key}::text",
    "write": "insert into links values (${key}, ${value})"
    " on conflict (code) do update set url = excluded.url",
    "delete": "delete from links where code = ${key}",
}
API = {"requests": REQUESTS, "sql": SQL, "seed": "sql"}


def wait_until(condition, limit_s=30):
    deadline_s = time.monotonic() + limit_s
    while not condition():
        assert time.monotonic() < deadline_s, "timed out"
        time.sleep(0.01)


def generators(parent=None):
    """The generator's live processes under a process, by default this one, without the forker."""
    found, root = [], psutil.Process(parent)
    for child in root.children(recursive=True):
        try:
            if "cachelab.traffic.generator" in child.cmdline() and child.ppid() != root.pid:
                found.append(child)
        except psutil.NoSuchProcess:
            continue
    return found


def have_ended(processes):
    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return all(map(has_ended, processes))


def phantoms(history):
    seen = history.filter(pl.col("op") != "write", pl.col("value").is_not_null(), outcome="ok")
    written = history.filter(pl.col("outcome") != "fail", op="write")
    return seen.join(written, on=["key", "value"], how="anti")


@dataclass
class Bench:
    path: Path
    links: Links
    east: App
    west: App

    def job(self, duration="500ms", api=None, workers=1, **workload):
        return Job(
            run_path=self.path,
            api=API | (api or {}),
            directory=self.path,
            workload={"rate": 200, "keys": 20, "probes": {"rate": 0}} | workload,
            duration=duration,
            seed=7,
            workers=workers,
            instances=[self.east.instance, self.west.instance],
            primaries=[{"region": "east", "url": self.links.url}],
        )

    @contextmanager
    def seeded(self, *arguments, **options):
        with Traffic(self.job(*arguments, **options)) as traffic:
            traffic.seed()
            yield traffic

    def history(self, **equal):
        rows = RunFolder(self.path).scan(HISTORY).collect().sort("start_ns")
        return rows.filter(**equal) if equal else rows


def run_load(traffic):
    start_ns = traffic.start()
    assert traffic.wait(60) is not None
    return start_ns
