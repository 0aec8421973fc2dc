"""`cachelab size`: known answers, quantities as they are typed, and the files that it writes."""

import json
import shlex
from fractions import Fraction
from itertools import combinations
from pathlib import Path

import pytest
from typer import Typer
from typer.testing import CliRunner

from cachelab.cli.size import size
from cachelab.errors import InputError
from cachelab.runner.claims import load_claims
from cachelab.runner.experiment import Options
from cachelab.sizing import quantities
from cachelab.sizing.tier import parse_tier
from cachelab.sizing.working import work_out
from tests.labs import topology

SNIP = "--read-rate 300k --node-capacity 50k --db-capacity 3000"
APP = Typer(add_completion=False)
APP.command()(size)


def run(options, *more):
    arguments = [*shlex.split(options), *map(str, more)]
    return CliRunner().invoke(APP, arguments, catch_exceptions=False).stdout


def answer(options):
    return json.loads(run(options, "--json"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--keys 40M --entry-bytes 500B", {"data_bytes": 20e9, "memory_bytes": 32e9}),
        ("--read-rate 300,000 --node-capacity 50,000", {"nodes_for_reads": 6, "nodes": 12}),
        ("--read-rate 300,001 --node-capacity 50,000", {"nodes_for_reads": 7, "nodes": 14}),
        (SNIP, {"surge_per_s": 25_000, "db_load_factor": 25 / 3}),
        (f"{SNIP} --hit-rate 99%", {"db_reads_in_loss_per_s": 27_750, "lowest_hit_rate": 0.99}),
        ("--read-rate 2M --hit-rate 99.5%", {"misses_per_s": 10_000}),
        ("--read-rate 864M/day", {"reads_per_s": 10_000}),
        ("--keys 5M --entry-bytes 20KB", {"data_bytes": 100e9}),
        ("--read-rate 200k --hot-key-share 20%", {"hot_key_reads_per_s": 40_000}),
        ("--read-rate 200k --hot-key-share 20% --nodes 8", {"surge_per_s": 60_000}),
        (f"{SNIP} --keys 40M --entry-bytes 500 --node-memory 2GB", {"nodes": 16}),
        (f"{SNIP} --keys 40M --entry-bytes 500 --node-memory 16GB", {"nodes": 12}),
        ("--keys 40M --entry-bytes 500 --node-memory 15GB", {"nodes": 3}),
        ("--read-rate 300 --db-capacity 100", {"lowest_hit_rate": 0.666667}),
        (f"{SNIP} --node-headroom 1.5x", {"nodes": 9}),
    ],
)
def test_known_answers(options, expected):
    figures = answer(options)["figures"]
    assert {name: figures[name] for name in expected} == expected


def test_the_docs_show_what_it_prints():
    page = (Path(__file__).parents[2] / "docs" / "size.md").read_text()
    options, shown = page.split("$ cachelab size ")[1].split("```")[0].split("\n", 1)
    assert run(options) == shown


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        (SNIP, "sends 25,000/s to a database sized for 3,000/s"),
        ("--read-rate 2M --hit-rate 99.5% --db-capacity 9999", "With every node up"),
        ("--read-rate 200k --hot-key-share 20% --node-capacity 30k", "more nodes cannot help"),
        ("--read-rate 200k --hot-key-share 20% --node-capacity 50k", "busiest node is over"),
        ("--read-rate 300k --node-capacity 50k --nodes 8", "below the 12"),
        ("--read-rate 300k --node-capacity 50k --db-capacity 25k", None),
    ],
)
def test_warnings(options, warning):
    assert [warning in it for it in answer(options)["warnings"]] == [True] * bool(warning)


def test_any_subset_of_inputs_gives_figures_or_says_what_is_missing():
    known = {"keys": "40M", "entry_bytes": "500", "read_rate": "300k", "node_capacity": "50k"}
    known |= {"node_memory": "4GB", "hot_key_share": "0", "hit_rate": "100%", "db_capacity": "3k"}
    for count in range(1, len(known) + 1):
        for subset in combinations(known.items(), count):
            sizing = work_out(parse_tier(dict(subset)))
            assert sizing.steps or list(sizing.hints())
    assert "For memory, add --entry-bytes." in run("--keys 40M")


@pytest.mark.parametrize(
    ("parse", "texts", "value"),
    [
        (quantities.parse_count, "40M|40m| 40 Million |40,000,000|40_000_000|4e7|.04B", 40_000_000),
        (quantities.parse_count, "40 000|40\u202f000|40K", 40_000),
        (quantities.parse_bytes, "20KB|20 kB|20k|20,000 bytes|20000B|0.02MB", 20_000),
        (quantities.parse_count, "1.125M|1125.000k", 1_125_000),
        (quantities.parse_factor, "1.250|1.25x", 1.25),
        (quantities.parse_bytes, "1.5KiB|1.5Ki", 1536),
        (quantities.parse_rate, "10k|10k/s|10k qps|600k/min|36M per hour|864M/day", 10_000),
        (quantities.parse_rate, "864 million reads a day|10,000 gets / sec", 10_000),
        (quantities.parse_rate, "6.048B/week|25.92B a month", 10_000),
        (quantities.parse_share, "99.5%|99.5 %|0.995|.995", Fraction(199, 200)),
    ],
)
def test_quantities_as_people_type_them(parse, texts, value):
    assert {parse(text) for text in texts.split("|")} == {value}


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "Give what you know"),
        ({"keys": "1,5M"}, "--keys '1,5M': write a count"),
        ({"keys": "40.000.000"}, "write a count"),
        ({"read_rate": "300.000"}, "write 300000 or 300"),
        ({"node_memory": "1.500 MB"}, "write 1500 or 1.5"),
        ({"entry_bytes": "1.024B"}, "write 1024 or 1.0240"),
        ({"keys": "20KB"}, "write a count"),
        ({"keys": ""}, "write a count"),
        ({"keys": "9" * 5000}, "write a count"),
        ({"keys": "1e99"}, "must lie between"),
        ({"nodes": "2.5"}, "whole number"),
        ({"nodes": "0"}, "more than 0"),
        ({"entry_bytes": "-5B"}, "negative"),
        ({"entry_bytes": "0.5"}, "at least 1 byte"),
        ({"read_rate": "nan"}, "write a rate"),
        ({"read_rate": "5M/m"}, "write a rate"),
        ({"db_capacity": "0/day"}, "more than 0"),
        ({"hit_rate": "99.5"}, "such as 99.5%"),
        ({"hit_rate": "0,995"}, "write a share"),
        ({"hot_key_share": "1"}, "percent sign"),
        ({"hit_rate": "101%"}, "over 100%"),
        ({"node_headroom": "0.5"}, "1 or more"),
        ({"entry_bytes": "20KB", "node_memory": "16"}, "does not fit"),
    ],
)
def test_nonsense_is_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        parse_tier(given)


def written(options, folder):
    """The scenario and its control."""
    run(options, "--write", folder)
    [claim] = load_claims([str(folder / "chaos" / "sized.yaml")], Options())
    return claim


def capacity_per_s(fault):
    return fault.concurrency / fault.query_time.total_seconds()


@pytest.mark.parametrize(
    ("options", "nodes", "surge_over_capacity", "load_over_capacity"),
    [
        (f"{SNIP} --hit-rate 99%", 12, 25 / 3, 9.25),
        ("--read-rate 2M --nodes 80 --hit-rate 99.5% --db-capacity 12.5k", 16, 2, 2.79),
        ("--read-rate 200k --nodes 8 --hot-key-share 20% --db-capacity 120k", 8, 0.5, 0.5),
        ("--read-rate 1000 --nodes 4 --hit-rate 80% --db-capacity 1000", 4, 0.25, 0.4),
        ("--read-rate 90 --nodes 1 --db-capacity 30", 3, 3, 3),
    ],
)
def test_the_files_keep_the_load_in_proportion(
    tmp_path, options, nodes, surge_over_capacity, load_over_capacity
):
    defended, control = written(options, tmp_path)
    workload, capacity = defended.workload, capacity_per_s(defended.scenario.faults[0])
    write_share = workload.mix.sql_write / (workload.mix.read + workload.mix.sql_write)
    reads, hot = workload.rate * (1 - write_share), workload.hot_key_share or 0
    surge = reads * (hot + (1 - hot) / nodes)
    load = surge + (reads - surge) * write_share  # a read misses if a write came just before
    assert defended.topology.cache.primaries == nodes
    assert surge / capacity == pytest.approx(surge_over_capacity, rel=0.01)
    assert load / capacity == pytest.approx(load_over_capacity, rel=0.01)
    assert reads < 2_001 and load < 251
    assert control.topology.cache.on_failure == "database"
    assert (defended.topology.cache.on_failure == "gutter") == (load_over_capacity > 1)


def test_a_tier_that_copes_must_show_its_load_and_fail_on_a_smaller_database(tmp_path):
    defended, control = written("--read-rate 1000 --nodes 4 --db-capacity 500", tmp_path)
    peak = defended.scenario.invariants[-1]
    assert (peak.metric, peak.min, peak.max) == ("db_reads_peak_per_s", 175, 375)
    assert capacity_per_s(control.scenario.faults[-1]) == 250 / 4


@pytest.mark.parametrize(("capacity", "loss_s"), [(50, 4), (200, 8), (249, 20)])
def test_a_slighter_overload_lasts_longer(tmp_path, capacity, loss_s):
    defended, _ = written(f"--read-rate 1000 --nodes 4 --db-capacity {capacity}", tmp_path)
    assert defended.scenario.faults[1].length.seconds == loss_s


@pytest.mark.parametrize(("capacity", "is_close"), [(200, False), (250, True), (400, False)])
def test_it_says_when_a_run_may_go_either_way(tmp_path, capacity, is_close):
    shown = run(f"--read-rate 1000 --nodes 4 --db-capacity {capacity}", "--write", tmp_path)
    assert ("either way" in shown) == is_close


def test_nothing_is_written_if_one_file_exists(tmp_path):
    mine = tmp_path / "chaos" / "sized.yaml"
    mine.parent.mkdir()
    mine.write_text("mine")
    with pytest.raises(InputError, match="exists, so nothing was written"):
        run(SNIP, "--write", tmp_path)
    assert (sorted(tmp_path.rglob("*")), mine.read_text()) == ([mine.parent, mine], "mine")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--read-rate 300k --nodes 12", "needs --read-rate, --db-capacity"),
        (f"{SNIP} --hit-rate 98%", "with every node up"),
        ("--read-rate 300k --nodes 12 --db-capacity 10", "under 4 queries"),
        ("--read-rate 300k --nodes 12 --db-capacity 200k --hit-rate 50%", "would have to miss"),
    ],
)
def test_a_tier_that_a_lab_would_misrepresent_is_not_written(tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        run(options, "--write", tmp_path)
    assert not any(tmp_path.iterdir())


def test_snip_is_the_tier_that_size_plans():
    cache = topology("snip").cache
    assert (cache.primaries, cache.replicas) == (answer(SNIP)["figures"]["nodes"], 1)
