"""What becomes of a trial that the lab cannot finish."""

from types import SimpleNamespace

import pytest

from cachelab.errors import LabError
from cachelab.explore.bench import Bench
from cachelab.explore.subject import Subject
from cachelab.runner.experiment import Options
from tests.explore.worlds import schedule


def test_a_trial_that_ends_in_an_error_is_suspect_and_the_third_in_a_row_ends_the_search(
    tmp_path, monkeypatch
):
    def fail(*_):
        raise LabError("no answer")

    monkeypatch.setattr("cachelab.explore.bench.primaries", lambda _: [])
    lab = SimpleNamespace(state=None)
    session = SimpleNamespace(fresh_lab=lambda _: lab, run=fail)
    bench = Bench(session, Subject(Options()), tmp_path, None)
    bench.runs = 1  # an error in the very first is one of the set-up
    for _ in range(2):
        outcome = bench.run(schedule("kill virginia app"), on_a_new_lab=True)
        assert (outcome.is_ailing, outcome.is_conclusive, outcome.bitten) == (True, False, [False])
    with pytest.raises(LabError, match="no answer"):
        bench.run(schedule(), on_a_new_lab=True)
