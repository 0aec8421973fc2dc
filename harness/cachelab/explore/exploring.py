"""An exploration from start to end: the lab, the clock, and the files that it leaves."""

import time
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path

from rich.console import Console

from cachelab.explore.bench import Bench
from cachelab.explore.coverage import Coverage
from cachelab.explore.drawing import LENGTH_MS, Drawer
from cachelab.explore.findings import Finding
from cachelab.explore.moves import KINDS, find_moves, restrict
from cachelab.explore.outcome import Outcome
from cachelab.explore.pursuit import ON_A_NEW_LAB, Purpose, Pursuit
from cachelab.explore.result import Exploration, FindingRecord, KindRecord, SightingRecord
from cachelab.explore.schedule import Schedule
from cachelab.explore.search import Search
from cachelab.explore.subject import Subject
from cachelab.explore.terminal import headline, print_run, reproduction
from cachelab.explore.workloads import extra_kinds
from cachelab.history.atomic import write_atomically
from cachelab.lab.plan import Plan
from cachelab.runner.experiment import DEFAULT_SEED, Options
from cachelab.runner.session import Session, require_empty

_MILLISECOND = timedelta(milliseconds=1)


@dataclass(frozen=True)
class Bounds:
    """What to try, and for how long."""

    budget: timedelta
    recovery: timedelta
    reruns: int
    schedules: int | None = None
    stop_at_first: bool = False
    kinds: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    length: timedelta | None = None
    settle: timedelta | None = None


class Explorer:
    """Refuses bad input when it is made. Whatever ends `run`, `save` has what was found."""

    def __init__(self, options: Options, bounds: Bounds, out: Path, console: Console) -> None:
        self._bounds, self._out, self._console = bounds, out, console
        self._subject = Subject(options, bounds.settle)
        require_empty(out)
        topology = self._subject.topology
        moves = find_moves(topology)
        moves = restrict(moves, Plan(topology), bounds.kinds, bounds.skipped, bounds.targets)
        self._seed = DEFAULT_SEED if options.seed is None else options.seed
        coverage = Coverage(moves)
        extras = None if options.workload else extra_kinds(topology.service)
        length_ms = bounds.length // _MILLISECOND if bounds.length else LENGTH_MS
        draw = Drawer(coverage, extras, self._seed, length_ms).draw
        pursuit = Pursuit(self._run_trial, self._has_time, bounds.reruns)
        self._search = Search(coverage, draw, pursuit, bounds.recovery // _MILLISECOND)
        self._bench: Bench | None = None
        self._started_s = time.monotonic()
        self._is_finished = False
        self._files: set[Path] = set()

    @property
    def has_results(self) -> bool:
        return bool(self._search.schedules)

    def run(self, keep: bool = False) -> None:
        """The budget counts from when the lab is up, since building an image may take minutes."""
        with Session(self._subject.options, keep, self._console) as session:
            self._bench = Bench(session, self._subject, self._out / "runs", self._console)
            self._started_s = time.monotonic()
            self._search.run(self._bounds.schedules, self._bounds.stop_at_first)
            self._is_finished = True

    def save(self) -> Exploration:
        """Write a scenario for each finding, and `explore.json`."""
        search, coverage = self._search, self._search.coverage
        findings = [self._save_finding(it, number) for number, it in enumerate(search.findings, 1)]
        files = {Path(finding.scenario) for finding in findings}
        for merged in self._files - files:
            merged.unlink(missing_ok=True)
        self._files = files
        verdict = search.verdict
        exploration = Exploration(
            verdict=verdict if self._is_finished or verdict == "fail" else "inconclusive",
            seed=self._seed,
            elapsed_s=round(self._elapsed_s(), 1),
            finished=self._is_finished,
            schedules=search.schedules,
            conclusive=search.conclusive,
            runs=self._bench.runs if self._bench else 0,
            kinds={kind: _kind_record(coverage, kind) for kind in KINDS if coverage.sizes[kind]},
            overlaps=len(coverage.overlaps),
            left_out=[kind for kind in KINDS if not coverage.sizes[kind]],
            doubts=search.doubts,
            unrecovered={
                f"{it.path}.yaml": next(iter(it.doubts), "Requests kept failing.")
                for it in search.unrecovered
            },
            findings=findings,
        )
        write_atomically(self._out / "explore.json", exploration.model_dump_json(indent=1))
        return exploration

    def _save_finding(self, finding: Finding, number: int) -> FindingRecord:
        case = finding.case
        seen, breach, run = case.sighting
        schedule = replace(seen, is_hasty=False)
        file = self._out / f"{breach.rule.metric.replace('_', '-')}-{number}.yaml"
        record = FindingRecord(
            scenario=str(file),
            command=self._subject.command(file),
            invariant=breach.invariant,
            seen=breach.seen,
            cause=finding.cause,
            faults=self._subject.scenario(schedule, self._out)["faults"],
            proven=case.is_proven,
            shrunk=case.is_shrunk,
            reruns=len(case.reruns),
            reproduced=case.reproduced,
            run=str(run),
            explanation=breach.story,
            sightings=[
                SightingRecord(faults=str(it.schedule), run=str(it.path))
                for it in finding.sightings
            ],
        )
        comments = [f"Found by `cachelab explore --seed {self._seed}`. {reproduction(record)}"]
        if options := self._subject.options.sets:
            paths = ", ".join(text.partition("=")[0] for text in options)
            comments.append(f"It also needs --set for what may be secret: {paths}.")
        comments += ["", *breach.story.splitlines(), ""]
        self._subject.write(schedule, file, f"{headline(record)}, with {schedule}.", comments)
        return record

    def _run_trial(self, schedule: Schedule, purpose: Purpose) -> Outcome:
        assert self._bench
        if self.has_results:
            self.save()
        outcome = self._bench.run(schedule, on_a_new_lab=purpose in ON_A_NEW_LAB)
        minutes, seconds = divmod(int(self._elapsed_s()), 60)
        heading = f"{minutes:2}:{seconds:02}  {outcome.path.name}  {purpose:8}"
        print_run(self._console, heading, schedule, outcome)
        if purpose == "search" and self._search.schedules % 10 == 9:
            self._console.print(f"       covered so far: {self._search.coverage}", highlight=False)
        return outcome

    def _elapsed_s(self) -> float:
        return time.monotonic() - self._started_s

    def _has_time(self) -> bool:
        return self._elapsed_s() < self._bounds.budget.total_seconds()


def _kind_record(coverage: Coverage, kind: str) -> KindRecord:
    moves = [move for move in coverage.moves if move.kind == kind]
    return KindRecord(
        bites=sum(coverage.bites[move] for move in moves),
        misses=sum(coverage.misses[move] for move in moves),
        covered=[move.target for move in moves if coverage.bites[move]],
        uncovered=[move.target for move in moves if not coverage.bites[move]],
    )
