import pytest

from cachelab.checks.live import keep_recent, recent_figures
from cachelab.history.folder import RunFolder
from cachelab.history.recorder import Recorder
from cachelab.history.schema import DATABASE_SAMPLES, HISTORY, UNFINISHED_READS
from cachelab.history.tail import Tail
from cachelab.traffic.call import Call
from cachelab.traffic.journal import Journal
from tests.checks.runs import frame, read, samples, write


def test_the_tail_returns_each_whole_chunk_once(tmp_path):
    tail, recorder = (
        Tail(RunFolder(tmp_path), UNFINISHED_READS),
        Recorder(tmp_path, UNFINISHED_READS),
    )
    assert tail.read_new().is_empty()
    for time_ns in (1, 2):
        recorder.rows.append((time_ns, "db", "east"))
        recorder.flush()
    [path] = tmp_path.glob("*/*.jsonl")
    whole = path.read_bytes()
    path.write_bytes(whole[:-9])
    assert tail.read_new()["time_ns"].to_list() == [1]
    assert tail.read_new().is_empty()
    path.write_bytes(whole)
    assert tail.read_new()["time_ns"].to_list() == [2]


def test_chunks_of_several_batches_are_all_read_up_to_a_cut_line(tmp_path):
    recorder = Recorder(tmp_path, UNFINISHED_READS)
    for time_ns in range(30):
        recorder.rows.append((time_ns, "n" * 100_000, "east"))
        recorder.flush()
    [path] = tmp_path.glob("*/*.jsonl")
    path.write_bytes(path.read_bytes()[:-1])
    rows = RunFolder(tmp_path).scan(UNFINISHED_READS).collect()
    assert rows["time_ns"].to_list() == list(range(29))


def test_recent_figures_forget_old_load_but_not_a_probe_that_is_still_stale():
    rows = [read("k", None, at, outcome="fail", error="old") for at in range(0, 5_000, 10)]
    rows += [
        read("k", "x", at, tier="cache" if at % 40 else "database")
        for at in range(5_000, 9_000, 10)
    ]
    rows += [
        write("p", "new", 999, source="probe"),
        read("p", "old", 8_500, source="probe", region="west"),
    ]
    history = keep_recent(frame(HISTORY, rows))
    assert history.height == 202
    figures = recent_figures(history, frame(DATABASE_SAMPLES, samples(lambda at: 500 + at / 10)))
    assert figures.rate_per_s == pytest.approx(100, rel=0.01)
    assert (figures.hit_rate, figures.error_rate) == (0.75, 0)
    assert figures.db_reads_per_s == {"east-db": pytest.approx(100)}
    assert figures.staleness_ms == {"west": 7_500}
    assert recent_figures(history.clear(), frame(DATABASE_SAMPLES, [])).rate_per_s is None


def test_a_tail_leaves_out_writes_that_are_only_announced(tmp_path):
    Journal(tmp_path, 0).announce([Call("write", "k", "load", "v")], "east", "app")
    assert RunFolder(tmp_path).scan(HISTORY).collect().height == 1
    assert Tail(RunFolder(tmp_path), HISTORY).read_new().is_empty()
