"""What is fetched from the lab once the traffic is over."""

from collections.abc import Mapping

import polars as pl

from cachelab.history.folder import RunFolder
from cachelab.history.recorder import Recorder
from cachelab.history.schema import COMMITS, HISTORY, KEY_SHARDS, UNFINISHED_READS
from cachelab.lab.lab import Lab
from cachelab.lab.waiting import in_parallel
from cachelab.runner.logbook import Logbook
from cachelab.traffic.observers.audit import clock_offset_ns, locate_keys, mark_lost, read_commits
from cachelab.traffic.observers.reads import ReadFilter, unfinished_reads


def save_logs(lab: Lab, folder: RunFolder) -> dict[str, str]:
    """Save, and return, what each node has printed since the last run."""
    names = list(lab.state.plan.nodes)
    whole = dict(zip(names, in_parallel(lab.logs, names, most=8), strict=True))
    fresh = {name: text[lab.state.log_marks.get(name, 0) :] for name, text in whole.items()}
    folder.logs.mkdir(exist_ok=True)
    for name, text in fresh.items():
        if text:
            (folder.logs / f"{name}.log").write_text(text, encoding="utf-8")
    with lab.store.change() as state:
        state.log_marks = {name: len(text) for name, text in whole.items()}
    return fresh


def audit(
    lab: Lab,
    folder: RunFolder,
    logbook: Logbook,
    namespace: int,
    logs: Mapping[str, str],
    is_read: ReadFilter,
) -> None:
    """Record the reads that never finished, the surviving commits, and the lost writes."""
    state = lab.state
    if not state.responsive.difference(lab.died_unasked()).issuperset(state.primaries):
        return logbook.doubt("A Postgres primary is down, so its commits were not audited")
    offset_ns = clock_offset_ns(state)
    unfinished = Recorder(folder.path, UNFINISHED_READS)
    for node in state.plan.having("db"):
        stamps_ns = unfinished_reads(logs[node.name], is_read)
        unfinished.rows.extend((at_ns - offset_ns, node.name, node.region) for at_ns in stamps_ns)
    unfinished.flush()

    history = folder.scan(HISTORY).collect()
    commits = read_commits(state, history, namespace, offset_ns)
    folder.write(COMMITS, commits.select(list(COMMITS.columns)))
    homes = locate_keys(history, commits, state.topology)
    folder.write(KEY_SHARDS, homes)
    if failovers := logbook.manifest.failovers:
        served = history.filter(pl.col("instance").is_not_null(), op="write", outcome="ok")
        if served["value"].is_in(commits["value"].implode()).any():
            regions = {node.name: node.region for node in state.plan.nodes.values()}
            history = mark_lost(history, commits, homes, failovers, regions)
            lost = history.filter(pl.col("lost_ns").is_not_null(), outcome="ok")
            if unplaced := lost.join(homes, on="key", how="anti")["key"].n_unique():
                logbook.doubt(
                    f"{unplaced:,} new keys are on no shard, and nothing shows that they belonged"
                    " to the one that failed over: give the service's `shard_by`"
                )
        else:
            logbook.doubt("Lost writes cannot be told: the rows do not show written values as text")
    return folder.write(HISTORY, history)
