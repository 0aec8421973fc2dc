"""A miniature's topology, workload and scenario."""

import os
from pathlib import Path

from cachelab.errors import InputError
from cachelab.sizing.miniature import Cap, Miniature
from cachelab.sizing.quantities import format_amount, format_rate

TOPOLOGY, WORKLOAD, SCENARIO = (
    Path(folder, "sized.yaml") for folder in ("topologies", "loadtests", "chaos")
)
_LOSS_AT_S = 2
_CONTROL_OVERLOAD = 4


def write_files(miniature: Miniature, directory: Path) -> list[Path]:
    """Writes none of them if any is there already."""
    texts = {
        directory / TOPOLOGY: _topology(miniature),
        directory / WORKLOAD: _workload(miniature),
        directory / SCENARIO: _scenario(miniature),
    }
    if taken := [path for path in texts if os.path.lexists(path)]:
        raise InputError(f"{taken[0]} exists, so nothing was written: choose another --write")
    try:
        for path in texts:
            path.parent.mkdir(parents=True, exist_ok=True)
        for path, text in texts.items():
            with path.open("x", encoding="utf-8") as file:
                file.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {error.filename or directory}: {error.strerror}") from None
    return list(texts)


def _topology(miniature: Miniature) -> str:
    return f"""\
description: A Redis Cluster of {miniature.nodes} nodes and a gutter, from `cachelab size`.
regions:
  virginia: {{databases: 1}}
cache:
  primaries: {miniature.nodes}
  replicas: 0  # so a dead node's keys stay out of reach
  gutter: 1
  miss_limit: {Cap.at(miniature.db_capacity_per_s).concurrency}  # what the database does at once
service: reference
"""


def _workload(miniature: Miniature) -> str:
    reads, writes, hot = miniature.reads_per_s, miniature.writes_per_s, miniature.hot_key_share
    text = f"""\
description: Reads with {format_rate(miniature.misses_per_s)} of misses, from `cachelab size`.
rate: {reads + writes:.0f}
keys: 4000
zipf: 0
# Each write makes a miss. Made in SQL, it is not slowed by the cap on the database.
mix: {{read: {reads:.2f}, sql_write: {writes:.2f}}}
probes: {{rate: 0}}  # they would add misses of their own
"""
    return text + (f"hot_key_share: {hot:.6g}\n" if hot else "")


def _scenario(miniature: Miniature) -> str:
    load, capacity = miniature.db_load_per_s, miniature.db_capacity_per_s
    shared = f"""\
topology: ../{TOPOLOGY.as_posix()}
workload: ../{WORKLOAD.as_posix()}
duration: {_LOSS_AT_S + miniature.loss_s + 1}s
faults:
  - {_cap(capacity)}
  - {{at: {_LOSS_AT_S}s, do: kill-primary, for: {miniature.loss_s}s}}
invariants:
  - {{metric: read_p99_ms, max: {miniature.read_limit_ms}}}
  - {{metric: error_rate, max: 0.01}}
"""
    loss = (
        f"A node's loss is {format_amount(miniature.db_load_factor)} times what Postgres can take"
    )
    if miniature.is_overloaded:
        return f"""\
description: {loss}, so it needs defending.
{shared}\
control:  # with no gutter and no miss limit, Postgres is asked for {format_rate(load)}
  set: {{cache.on_failure: database}}
  breaks: read_p99_ms
"""
    return f"""\
description: {loss}, so it needs no defence.
set: {{cache.on_failure: database}}
{shared}\
  - {{metric: db_reads_peak_per_s, min: {0.7 * load:.0f}, max: {1.5 * load:.0f}}}  \
# expected: {load:.0f}
control:  # a database too small for that load
  faults:
    - {_cap(load / _CONTROL_OVERLOAD)}
  breaks: read_p99_ms
"""


def _cap(queries_per_s: float) -> str:
    cap = Cap.at(queries_per_s)
    options = f"concurrency: {cap.concurrency}, query_time: {cap.query_ms:g}ms"
    return f"{{at: 0s, do: capacity, {options}}}  # {format_rate(queries_per_s)}"
