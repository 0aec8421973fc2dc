"""Whether a known rise in WAN latency shows as the same rise in the far region's median window."""

import argparse
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from cachelab.runner.experiment import Options, load_experiment
from cachelab.runner.session import Session

BASE_MS = 40
RISES_MS = (50, 200, 1000)
SLACK_MS, SLACK_SHARE = 5, 0.03


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="process")
    parser.add_argument("--topology")
    parser.add_argument("--workload")
    parser.add_argument("--set", action="append", default=[], dest="sets")
    arguments = vars(parser.parse_args())
    medians = {}
    with (
        Session(Options(runtime=arguments["runtime"])) as session,
        tempfile.TemporaryDirectory() as out,
    ):
        for rise_ms in (0, *RISES_MS):
            sets = (*arguments["sets"], f"wan.latency={BASE_MS + rise_ms}ms")
            experiment = load_experiment("steady", replace(Options(**arguments), sets=sets))
            report, _ = session.run(experiment, Path(out, str(rise_ms)))
            medians[rise_ms] = {name: it["window_p50_ms"] for name, it in report.regions.items()}
    base, misses = medians[0], 0
    print(f"at {BASE_MS} ms: " + ", ".join(f"{name} {it:.1f} ms" for name, it in base.items()))
    for rise_ms in RISES_MS:
        near_ms, far_ms = (
            medians[rise_ms][name] - base[name] for name in ("virginia", "frankfurt")
        )
        holds = (
            abs(far_ms - rise_ms) <= max(SLACK_MS, SLACK_SHARE * rise_ms)
            and abs(near_ms) <= SLACK_MS
        )
        misses += not holds
        outcome = "ok" if holds else "MISSED"
        print(f"+{rise_ms} ms: frankfurt {far_ms:+.1f}, virginia {near_ms:+.1f}  {outcome}")
    return int(bool(misses))


if __name__ == "__main__":
    sys.exit(main())
