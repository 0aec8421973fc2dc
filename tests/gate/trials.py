"""Made-up runs, for testing what the gate does with them."""

from pathlib import Path

from cachelab.checks.result import InvariantResult, Reading, Report
from cachelab.gate.result import Trial
from cachelab.history.manifest import Machine, Manifest, NodeRecord


def manifest(**changes):
    return Manifest(
        name="steady",
        started_at="2027-01-04T12:00:00Z",
        command=["run", "steady", "--seed", "1"],
        seed=1,
        runtime="process",
        machine=Machine(system="Linux", architecture="x86_64", cores=2),
        versions={"redis": "7.0"},
        topology={
            "regions": ["virginia", "frankfurt"],
            "cache": {"primaries": 3, "ttl": "600s"},
            "invalidator": {"delay": "0s"},
        },
        workload={"description": "Redirects.", "rate": 1000},
        scenario={"duration": "5s", "faults": []},
        invariants=[],
        regions=["virginia", "frankfurt"],
        nodes=[NodeRecord(name="virginia-app", role="app", region="virginia")],
    ).model_copy(update=changes)


def reading(metric, region, value, *, upper="exact", phase=None, samples=100):
    upper = value if upper == "exact" else upper
    return Reading(
        metric=metric, region=region, phase=phase, value=value, upper=upper, samples=samples
    )


def report(readings=(), **changes):
    return Report(
        name="steady",
        verdict="pass",
        metrics={},
        regions={},
        invariants=[],
        faults=[],
        readings=list(readings),
        doubts=[],
        notes=[],
    ).model_copy(update=changes)


def trial(
    window=41.0,
    *,
    upper="exact",
    share=0.03,
    seed=1,
    judged=(),
    more=(),
    described=None,
    **changes,
):
    """`judged` holds (invariant, status, seen), and `described` changes the manifest."""
    readings = [
        reading("window_p50_ms", "frankfurt", window, upper=upper),
        reading("db_read_share", "frankfurt", share),
        *more,
    ]
    results = [
        InvariantResult(invariant=invariant, status=status, seen=seen)
        for invariant, status, seen in judged
    ]
    return Trial(
        Path(f"run-{seed}"),
        manifest(
            command=["run", "steady", "--seed", str(seed)],
            invariants=[result.invariant for result in results],
            **(described or {}),
        ),
        report(readings, invariants=results, **changes),
        {"frankfurt": [window] * 21} if window else {},
    )
