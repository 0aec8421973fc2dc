"""A limit on one metric."""

from typing import Literal, Self

from pydantic import Field, model_validator

from cachelab.spec.base import Model

Metric = Literal[
    "reads",
    "stale_reads",
    "staleness_max_ms",
    "phantom_reads",
    "window_p50_ms",
    "window_p99_ms",
    "window_max_ms",
    "stuck_keys",
    "wrong_finals",
    "lost_writes",
    "read_your_writes_violations",
    "monotonic_read_violations",
    "db_reads_peak_per_s",
    "db_read_share",
    "db_connections_peak",
    "hit_rate",
    "error_rate",
    "read_p99_ms",
    "recovery_ms",
    "achieved_rate_per_s",
    "cache_read_p99_ms",
    "cache_node_peak_per_s",
    "gutter_hit_rate",
]
Phase = Literal["before", "during", "after"]


def describe_scope(region: str | None, phase: Phase | None) -> str:
    """What follows a figure, such as ` in frankfurt during faults`; nothing for the whole run."""
    return (f" in {region}" if region else "") + (f" {phase} faults" if phase else "")


class Invariant(Model):
    """What must hold for a run to pass."""

    metric: Metric
    max: float | None = Field(None, allow_inf_nan=False)
    min: float | None = Field(None, allow_inf_nan=False)
    region: str | None = None
    """Judge this region alone."""
    phase: Phase | None = None
    """Judge only the time before the first fault, while a fault is active, or after one."""
    known: str | None = None
    """Why this is known to break. The breach is reported, and gated against getting worse."""

    def describe_limit(self, at_least: str = "at least", at_most: str = "at most") -> str:
        """Such as `at least 1 and at most 2,000`."""
        ends = ((at_least, self.min), (at_most, self.max))
        return " and ".join(f"{words} {limit:,.12g}" for words, limit in ends if limit is not None)

    @model_validator(mode="after")
    def _has_a_limit(self) -> Self:
        if self.max is None and self.min is None:
            raise ValueError("an invariant needs `max` or `min`")
        return self


DEFAULT_INVARIANTS = (
    Invariant(metric="phantom_reads", max=0),
    Invariant(metric="stuck_keys", max=0),
    Invariant(metric="wrong_finals", max=0),
)
