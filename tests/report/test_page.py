"""The HTML report, as written and as a browser shows it."""

import json
import os
import shutil
import subprocess
from html.parser import HTMLParser

import pytest

from cachelab.checks.verdict import judge
from cachelab.gate.baseline import summarise
from cachelab.history.folder import RunFolder
from cachelab.report.files import write_reports
from tests.gate.trials import manifest, trial
from tests.report.runs import HOSTILE, save_run


class Page(HTMLParser):
    """Each tag with its attributes, and each text with the tag that it follows."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        if data.strip():
            self.texts.append((self.tags[-1][0], data.strip()))

    def count(self, tag):
        return sum(name == tag for name, _ in self.tags)


def write_page(folder, text="plain"):
    run = save_run(folder, text)
    baseline = summarise([trial()] * 2).model_copy(update={"windows": {f"region {text}": [7] * 21}})
    write_reports(run, judge(run), baseline)
    return folder / "report.html"


@pytest.fixture(autouse=True)
def step_summary(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "step.md"))
    return tmp_path / "step.md"


def test_the_page_has_the_run_s_figures_and_refers_to_nothing_outside(tmp_path):
    page = Page(write_page(tmp_path).read_text())
    assert not [tag for tag, attributes in page.tags if attributes.keys() & {"src", "href"}]
    data = json.loads(next(text for tag, text in page.texts if tag == "script"))
    assert data["faults"] == [[1, 2]]
    staleness, database, hit_rate, errors, latency = (
        {line["label"]: line["values"][-1] for line in chart["lines"]} for chart in data["timeline"]
    )
    assert database == {"db plain": 500, "limit": 300}
    figures = [chart["region plain"] for chart in (staleness, hit_rate, errors, latency)]
    assert figures == [40, 100, 0, 1]
    assert [line["values"][10] for line in data["distributions"][0]["lines"]] == [40, 7]
    assert ("code", "SELECT plain") in page.texts


def test_the_summary_is_appended_to_github_s(tmp_path, step_summary):
    step_summary.write_text("earlier")
    write_page(tmp_path)
    assert step_summary.read_text() == "earlier\n" + (tmp_path / "summary.md").read_text()


def test_a_run_that_died_before_its_load_still_gets_a_page(tmp_path):
    run = RunFolder(tmp_path)
    run.write_manifest(manifest())
    write_reports(run, judge(run))
    assert ("span", "inconclusive") in Page((tmp_path / "report.html").read_text()).texts


def test_long_keys_and_values_do_not_swell_the_page(tmp_path):
    assert write_page(tmp_path, "x" * 20_000).stat().st_size < 1_000_000


@pytest.mark.servers
def test_a_browser_draws_every_chart_and_keeps_hostile_names_as_text(tmp_path):
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert chromium, "CI must install chromium"
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update"]
    flags += ["--enable-logging=stderr", "--dump-dom"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    url = write_page(tmp_path, HOSTILE).as_uri()
    command = [chromium, *flags, f"--user-data-dir={tmp_path / 'profile'}", url]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)

    assert ":CONSOLE" not in shown.stderr
    page = Page(shown.stdout)
    assert (page.count("canvas"), page.count("script"), page.count("img")) == (6, 2, 0)
    visible = [(tag, text) for tag, text in page.texts if tag not in ("title", "style", "script")]
    assert visible[:2] == [("span", "fail"), ("span", HOSTILE)]
    assert ("div", f"db {HOSTILE}") in visible  # a chart's legend
    assert ("code", f"SELECT {HOSTILE}") in visible
