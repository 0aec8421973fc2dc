"""`cachelab up` of the default lab on each runtime, beside `docker compose up --wait`.

They take turns, with the image already built. Taking a lab down is not timed. Frequent health
checks cost CPU and rare ones cost waiting, so each round gives Compose another interval. Its
fastest round is set against cachelab's median.
"""

import argparse
import subprocess
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.compose import find_compose, write_project
from benchmarks.measuring import cachelab, print_ratio, timed, workspace
from cachelab.lab.lab import Lab
from cachelab.lab.runtimes.choose import docker_problem
from cachelab.lab.runtimes.docker_engine import connect
from cachelab.lab.runtimes.docker_image import build_lab_image
from cachelab.lab.store import DEFAULT_LAB, Store

TARGET_RATIOS = {"process": 3, "docker": 2}


def compose_up_s(compose: list[str], file: Path) -> float:
    try:
        return timed(*compose, "-f", file, "up", "--wait", "--wait-timeout", 120).seconds
    finally:
        # One at a time: after removals side by side, an engine can miscount the network's
        # endpoints, and refuse to remove it until it is restarted.
        api = connect().api
        for container in subprocess.check_output([*compose, "-f", file, "ps", "-aq"]).split():
            api.remove_container(container.decode(), v=True, force=True)
        if (down := timed(*compose, "-f", file, "down", exit_codes=(0, 1))).exit_code:
            print(f"Compose left something behind:\n{down.output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--intervals",
        nargs="+",
        type=float,
        default=[0.5, 1, 2],
        help="a round for each: the seconds between Compose's health checks",
    )
    options = parser.parse_args()
    runtimes, compose = ["process"], None
    if problem := docker_problem(print):
        print(f"Skipping the Docker runtime and Compose: {problem}")
    else:
        runtimes.append("docker")
        build_lab_image(connect(), lambda _: None)
        if not (compose := find_compose()):
            print("Skipping Compose: neither `docker compose` nor `docker-compose` 2+ is installed")
    seconds = defaultdict(list)
    with workspace() as folder:
        for number, interval_s in enumerate(options.intervals):
            for runtime in runtimes:
                seconds[runtime].append(cachelab("up", "--runtime", runtime).seconds)
                if compose and runtime == "docker":
                    lab = Lab(Store(DEFAULT_LAB))
                    file = write_project(lab, folder / str(number), interval_s)
                cachelab("down")
            if compose:
                seconds["Compose"].append(compose_up_s(compose, file))
    for name, tries in seconds.items():
        print(f"up, {name}: " + ", ".join(f"{it:.2f} s" for it in tries))
    for runtime in runtimes if compose else ():
        ours_s, theirs_s = median(seconds[runtime]), min(seconds["Compose"])
        figures = f"up, {runtime} runtime: {ours_s:.2f} s, Compose {theirs_s:.2f} s"
        print_ratio(figures, theirs_s / ours_s, TARGET_RATIOS[runtime])


if __name__ == "__main__":
    main()
