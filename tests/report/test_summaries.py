"""JUnit, Markdown and the terminal."""

import io
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from cachelab.checks import evidence
from cachelab.checks.operations import compact
from cachelab.checks.result import InvariantResult
from cachelab.cli.report import report as report_command
from cachelab.gate.baseline import summarise
from cachelab.gate.tolerance import Tolerances
from cachelab.gate.verdict import judge_scenario
from cachelab.report.gate_terminal import print_outline
from cachelab.report.junit import render_junit
from cachelab.report.markdown import render_markdown
from cachelab.report.outline import outline_run, outline_scenario
from cachelab.report.terminal import format_number
from cachelab.spec.invariant import Invariant
from tests.checks.runs import quiet_load, save_run
from tests.gate.trials import reading, report, trial

HOSTILE = "</script><img src=x> a|b `c` *d* _e_ [f](//g) ~~h~~ &lt; \\| [red]]]> \x00\x1b[2J\n# ü"
SPELLED_OUT = HOSTILE.replace("\x00", r"\x00").replace("\x1b", r"\x1b").replace("\n", r"\n")


def gate(window, region="virginia", **described):
    def runs(window):
        more = [reading("window_p50_ms", region, window)]
        return [trial(more=more, described=described)] * 5

    return outline_scenario(judge_scenario(summarise(runs(1)), runs(window), Tolerances()))


def result(status, known=None):
    invariant = Invariant(metric="stuck_keys", max=0, known=known)
    return InvariantResult(invariant=invariant, status=status, seen=1)


def counts(*outlines):
    root = ElementTree.fromstring(render_junit(outlines).encode())
    return [int(root.get(name)) for name in ("tests", "failures", "errors", "skipped")]


def test_junit_has_a_case_for_the_verdict_and_each_figure():
    assert counts(gate(1)) == [4, 0, 0, 0]
    assert counts(gate(1), gate(26)) == [8, 2, 0, 0]


def test_junit_never_shows_an_inconclusive_run_green():
    doubted = report(verdict="inconclusive", doubts=["starved"], invariants=[result("holds")])
    assert counts(outline_run(doubted)) == [2, 0, 1, 0]


def test_junit_skips_a_known_breach():
    assert counts(outline_run(report(invariants=[result("known", "bug")]))) == [2, 0, 0, 1]


def test_markdown_leads_with_the_verdict_and_says_how_to_repeat_it():
    markdown = render_markdown([gate(26)], "cachelab baseline --from out")
    assert markdown.startswith("## ❌ steady: fail\n\n- window_p50_ms in virginia went from 1")
    assert "\n    cachelab run steady --seed 1 --keep\n" in markdown
    assert "\n    cachelab baseline --from out\n" in markdown


def test_names_stay_text_in_junit():
    root = ElementTree.fromstring(render_junit([gate(26, HOSTILE, name=HOSTILE)]).encode())
    assert root[0].get("name") == SPELLED_OUT
    assert all(SPELLED_OUT in failure.text for failure in root.iter("failure"))


def test_names_stay_text_in_markdown():
    markdown = render_markdown([gate(26, HOSTILE, name=HOSTILE)])
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inline = [child for block in blocks for child in block.children or ()]
    assert {child.type for child in inline} == {"text"}
    assert sum(SPELLED_OUT in child.content for child in inline) == 3


def test_names_stay_text_in_the_terminal():
    output = io.StringIO()
    print_outline(gate(26, HOSTILE, name=HOSTILE), Console(file=output, width=200))
    assert output.getvalue().count(SPELLED_OUT) == 3
    assert "\x1b" not in output.getvalue()


@pytest.mark.parametrize(
    ("value", "text"),
    [(None, "-"), (-0.0312, "-0.0312"), (-0.0, "0"), (-1234.5, "-1,234"), (2e-8, "0.00000002")],
)
def test_numbers_that_are_missing_tiny_or_below_zero(value, text):
    assert format_number(value) == text


def test_the_report_command_loads_the_history_once(tmp_path, monkeypatch):
    loads = []
    monkeypatch.setattr(evidence, "compact", lambda rows: loads.append(1) or compact(rows))
    report_command(save_run(tmp_path, quiet_load(every=5_000)).path)
    assert len(loads) == 1
    assert "Staleness" in (tmp_path / "report.html").read_text()
