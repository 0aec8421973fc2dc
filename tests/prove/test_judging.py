"""What `prove` refuses, counts as caught, and does about errors, with made-up runs."""

import io

import pytest
from rich.console import Console

from cachelab.checks.invariants import judge_invariant
from cachelab.errors import InputError, LabError
from cachelab.report.proof import Attempt, outcome_of, prove_scenario
from cachelab.report.proof_terminal import print_proof
from cachelab.runner.claims import by_lab, load_claims
from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.proving import Proving
from cachelab.spec.invariant import Invariant
from tests.gate.trials import reading, report

PEAK = "db_reads_peak_per_s"
LIMIT = Invariant(metric=PEAK, max=300)
SLOWER = "set: {invalidator.delay: 1s}"
EVIDENCE = object()


@pytest.fixture(scope="module")
def scenario(tmp_path_factory):
    def write(name, control=None, more=""):
        text = f"invariants: [{{metric: {PEAK}, max: 300}}]\n{more}\n"
        path = tmp_path_factory.mktemp("chaos") / f"{name}.yaml"
        path.write_text(text + (f"control: {{{control}}}" if control else ""))
        return str(path)

    return write


@pytest.fixture(scope="module")
def claims(scenario):
    """`a` has no control, and `b` has one."""
    return load_claims([scenario("a"), scenario("b", f"{SLOWER}, breaks: {PEAK}")], Options())


def judged(value, invariant=LIMIT, upper="exact", errors=0, **changes):
    readings = [reading(invariant.metric, None, value, upper=upper)]
    readings.append(reading("error_rate", None, errors))
    limits = (invariant, Invariant(metric="error_rate", max=0.01))
    results = [judge_invariant(limit, readings) for limit in limits]
    return report(readings, invariants=results, **changes)


@pytest.mark.parametrize(
    ("control", "sets", "cause"),
    [
        (f"{SLOWER}, breaks: hit_rate", (), r"a\.yaml:3: .* hit_rate, but .* no limit"),
        (f"breaks: {PEAK}", (), "changes nothing"),
        (f"set: {{invalidator.delay: 0ms, description: x}}, breaks: {PEAK}", (), "changes nothing"),
        (f"{SLOWER}, breaks: {PEAK}", ("invalidator.delay=2s",), "nothing once --set"),
        (f"set: {{workload.rate: 9000}}, breaks: {PEAK}", (), "cannot set workload.rate"),
    ],
)
def test_a_control_that_could_prove_nothing_is_refused(scenario, control, sets, cause):
    with pytest.raises(InputError, match=cause):
        load_claims([scenario("a", control)], Options(sets=sets))


def test_a_control_alone_needs_a_limit_to_break_which_may_be_typed(scenario):
    def check(**options):
        load_experiment(file, Options(duration="5s", **options))

    file = scenario("a", f"{SLOWER}, breaks: hit_rate")
    check()
    check(control=True, limits=("hit_rate>=0.9",))
    with pytest.raises(InputError, match="no limit"):
        check(control=True)


def test_runs_on_the_same_servers_are_side_by_side(scenario):
    scenarios = [
        scenario("a", "set: {cache.gutter: 0}, breaks: stuck_keys"),
        scenario("b", more="set: {cache.gutter: 0}"),
        scenario("c", "faults: [{at: 1s, do: drop-events}], breaks: stuck_keys"),
    ]
    order = [(it.name, it.options.control) for it in by_lab(load_claims(scenarios, Options()))]
    assert order == [("a", False), ("c", False), ("c", True), ("a", True), ("b", False)]


@pytest.mark.parametrize(
    ("run", "outcome"),
    [
        (judged(301), "caught"),
        (judged(300), "not caught"),
        (judged(300, errors=1, verdict="fail"), "not caught"),
        (judged(900, LIMIT.model_copy(update={"known": "for now"})), "not caught"),
        (judged(200, upper=900, errors=1, verdict="fail"), "inconclusive"),
        (judged(None), "inconclusive"),
        (judged(200, doubts=["A fault did not bite."]), "inconclusive"),
    ],
)
def test_only_a_proven_breach_of_the_named_metric_is_caught(run, outcome):
    assert outcome_of(run, PEAK) == outcome


@pytest.mark.parametrize(
    ("invariant", "figures", "factor"),
    [
        (LIMIT, (50, 1300), 26),
        (LIMIT, (0, 1300), None),
        (Invariant(metric="hit_rate", min=0.9), (1, 0.25), 4),
    ],
)
def test_the_factor_is_how_many_times_worse_the_control_is(invariant, figures, factor):
    attempts = (Attempt(report=judged(figure, invariant)) for figure in figures)
    effect = prove_scenario("a", invariant.metric, *attempts).effect
    assert (effect.defended, effect.control, effect.factor) == (*figures, factor)


class Script:
    """Stands for a session: each run gives, or raises, the next thing."""

    def __init__(self, *things):
        self._things = iter(things)

    def run(self, experiment, out):
        if isinstance(thing := next(self._things), BaseException):
            raise thing
        return thing, EVIDENCE


def shown(proof):
    console = Console(file=io.StringIO())
    print_proof(proof, console)
    return console.file.getvalue()


@pytest.mark.parametrize(
    ("error", "code"), [(LabError("[red]x"), 3), (KeyError("[red]x"), 3), (InputError("[red]x"), 2)]
)
def test_an_error_is_reported_and_the_rest_still_run(claims, tmp_path, error, code):
    proving = Proving(claims, tmp_path)
    ended = list(proving.run(Script(error, judged(50), judged(1300))))
    assert [it.verdict for it in ended] == ["inconclusive", "pass"]
    assert proving.proof().exit_code == code
    text = " ".join(shown(proving.proof()).split())
    assert f"a no control 0 proven b {PEAK} 50 <= 300 1,300 26x" in text
    assert "[red]x" in text
    assert f"run folder: {tmp_path / 'a' / 'defended'}" in text


def test_an_error_while_cleaning_up_after_ctrl_c_starts_no_further_run(claims, tmp_path):
    error = LabError("could not heal")
    error.__context__ = KeyboardInterrupt()
    proving = Proving(claims[::-1], tmp_path)
    with pytest.raises(KeyboardInterrupt):
        list(proving.run(Script(judged(50), error, judged(50))))
    assert [it.verdict for it in proving.proof().scenarios] == ["inconclusive"] * 2
    assert "1 of 2 scenarios passed, 1 not run, and 0 of 1 controls" in shown(proving.proof())


def test_only_a_run_that_fell_short_gets_a_page_from_what_is_loaded(claims, tmp_path, monkeypatch):
    drawn = []
    monkeypatch.setattr("cachelab.report.files.render_html", lambda *it: drawn.append(it[0]) or "")
    list(Proving(claims[1:], tmp_path).run(Script(judged(50), judged(50))))
    assert drawn == [EVIDENCE]
    assert list(tmp_path.rglob("*.html")) == [tmp_path / "b/control/report.html"]
