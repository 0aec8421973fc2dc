"""What a scenario's figures were when they were last accepted."""

from collections.abc import Sequence
from statistics import median
from typing import Annotated, Self

from pydantic import Field, FiniteFloat, model_validator

from cachelab.gate.conditions import Facts, conditions_of, settings_of
from cachelab.gate.figure import (
    Bounds,
    Figure,
    gated_figures,
    known_breaches,
    measured,
    thinly_sampled,
)
from cachelab.gate.result import Distribution, Trial
from cachelab.gate.statistics import Noise, noise_of, pooled
from cachelab.history.manifest import Record
from cachelab.spec.invariant import Metric, Phase

FEWEST_RUNS = 2
_MOST_INHERITED_FREEDOM = 4
"""As much as five runs give, so that old noise fades as candidates are accepted."""

_Deviation = Annotated[FiniteFloat, Field(ge=0)]


class FigureBaseline(Record):
    """One figure in each run that measured it."""

    metric: Metric
    region: str | None
    phase: Phase | None
    lower: Annotated[list[FiniteFloat], Field(min_length=FEWEST_RUNS)]
    upper: list[FiniteFloat | None]
    noise: tuple[_Deviation, _Deviation]
    """Of the lower bounds and of the upper. A busy machine shakes a window's upper far more."""
    noise_freedom: Annotated[int, Field(ge=1, le=1000)]

    @model_validator(mode="after")
    def _bounds_pair_up(self) -> Self:
        if len(self.lower) != len(self.upper):
            raise ValueError("`lower` and `upper` must be equally long")
        return self

    @classmethod
    def of(cls, figure: Figure, runs: Sequence[Bounds], earlier: Self | None = None) -> Self:
        """Summarise runs. Two or three say little about noise, so they inherit from `earlier`."""
        lower, upper = map(noise_of, zip(*map(_closed, runs), strict=True))
        if earlier is not None:
            freedom = min(earlier.noise_freedom, _MOST_INHERITED_FREEDOM)
            lower = pooled(lower, Noise(earlier.noise[0], freedom))
            upper = pooled(upper, Noise(earlier.noise[1], freedom))
        return cls(
            **figure.model_dump(),
            lower=[_rounded(run.lower) for run in runs],
            upper=[None if run.upper is None else _rounded(run.upper) for run in runs],
            noise=(_rounded(lower.deviation), _rounded(upper.deviation)),
            noise_freedom=lower.freedom,
        )

    @property
    def figure(self) -> Figure:
        """Which figure this is."""
        return Figure(metric=self.metric, region=self.region, phase=self.phase)

    @property
    def typical(self) -> float:
        """The median proven value."""
        return median(self.lower)

    @property
    def closed_bounds(self) -> list[Bounds]:
        """Each run's bounds. An open window counts as its lower bound, so it excuses nothing."""
        return [Bounds(*_closed(Bounds(*run))) for run in zip(self.lower, self.upper, strict=True)]


class ScenarioBaseline(Record):
    """One scenario's entry in the baseline file."""

    recorded_at: str
    runs: int
    conditions: Facts
    settings: Facts
    figures: list[FigureBaseline]
    windows: Distribution

    @property
    def by_figure(self) -> dict[Figure, FigureBaseline]:
        """`figures`, for looking up."""
        return {entry.figure: entry for entry in self.figures}


def summarise(trials: Sequence[Trial], earlier: ScenarioBaseline | None = None) -> ScenarioBaseline:
    """The baseline that at least `FEWEST_RUNS` runs of one scenario make."""
    manifest = trials[0].manifest
    known = {figure for figure, _ in known_breaches(manifest.invariants)}
    inherited = earlier.by_figure if earlier else {}
    runs: dict[Figure, list[Bounds]] = {}
    for trial in trials:
        wanted = known | (gated_figures(trial.report) - thinly_sampled(trial.report))
        for figure, bounds in measured(trial.report).items():
            if figure in wanted:
                runs.setdefault(figure, []).append(bounds)
    return ScenarioBaseline(
        recorded_at=manifest.started_at,
        runs=len(trials),
        conditions=conditions_of(manifest),
        settings=settings_of(manifest),
        figures=[
            FigureBaseline.of(figure, runs[figure], inherited.get(figure))
            for figure in sorted(runs, key=lambda figure: figure.label)
            if len(runs[figure]) > len(trials) / 2
        ],
        windows=_typical_windows([trial.windows for trial in trials]),
    )


def _typical_windows(runs: Sequence[Distribution]) -> Distribution:
    return {
        region: [
            _rounded(median(windows))
            for windows in zip(*(run[region] for run in runs if region in run), strict=True)
        ]
        for region in sorted({region for run in runs for region in run})
    }


def _closed(bounds: Bounds) -> tuple[float, float]:
    return bounds.lower, bounds.lower if bounds.upper is None else bounds.upper


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
