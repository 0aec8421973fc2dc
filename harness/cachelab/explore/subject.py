"""What is being explored, and the scenario file that a schedule makes of it."""

import io
import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from cachelab.explore import workloads
from cachelab.explore.schedule import Schedule, format_ms
from cachelab.history.atomic import write_atomically
from cachelab.report.outline import printable
from cachelab.runner.experiment import Options, build_experiment
from cachelab.spec.base import format_duration
from cachelab.spec.document import Document
from cachelab.spec.loading import WORKLOAD_PREFIX, parse_settings
from cachelab.spec.secrets import hide_setting
from cachelab.spec.shipped import Folder, find
from cachelab.spec.workload import Workload

_HASTY_SETTLE = "300ms"
_WINDOW_PROBES_PER_S = 40
_BASELINE_MS = 1000
_AFTERMATH_MS = 2000
_SURGE_MS = 500


class Subject:
    """A topology, with the user's options. Bad ones are refused here, before anything starts."""

    def __init__(self, options: Options, settle: timedelta | None = None) -> None:
        checked = build_experiment("explore", Document({}, "cachelab explore"), options, ())
        self.topology = checked.topology
        self._given, self._settle = options, settle
        self._limits = checked.scenario.invariants
        self._sources: dict[str, tuple[Folder, str]] = {
            "topology": ("topologies", options.topology or checked.scenario.topology),
            "workload": ("loadtests", options.workload or checked.scenario.workload),
        }
        secret = tuple(text for text in options.sets if hide_setting(text) != text)
        self._settings = parse_settings(text for text in options.sets if text not in secret)
        self.options = Options(runtime=options.runtime, lab=options.lab, sets=secret)
        """What a scenario file cannot carry, or must not."""

    def command(self, file: Path) -> str:
        """That which runs a written scenario."""
        arguments = replace(self.options, lab=None).arguments()
        return shlex.join(["cachelab", "run", str(file), *arguments])

    def write(
        self, schedule: Schedule, file: Path, description: str = "", comments: Iterable[str] = ()
    ) -> None:
        """Lists are written an item to a line, as in the shipped scenarios."""
        scenario: dict[str, Any] = {"description": description or str(schedule)}
        scenario |= self.scenario(schedule, file.parent)
        for key in ("faults", "invariants"):
            scenario[key] = [_on_one_line(item) for item in scenario[key]]
        scenario["set"] = {path: _on_one_line(value) for path, value in scenario["set"].items()}
        text, yaml = io.StringIO(), YAML()
        text.writelines(f"# {printable(line)}".rstrip() + "\n" for line in comments)
        yaml.indent(mapping=2, sequence=4, offset=2)
        yaml.width = 1000
        yaml.dump({key: value for key, value in scenario.items() if value}, text)
        write_atomically(file, text.getvalue())

    def scenario(self, schedule: Schedule, folder: Path) -> dict[str, Any]:
        """The contents of a file in `folder`."""
        limits = [it for it in self._limits if schedule.steps or it.phase in (None, "before")]
        limits += schedule.recovery_limits
        before_ms, after_ms = 0, schedule.calm_ms
        if any(limit.phase or limit.metric == "recovery_ms" for limit in self._limits):
            before_ms, after_ms = _BASELINE_MS, _AFTERMATH_MS + self._recovery_limit_ms()
        if schedule.recover_ms is not None:
            before_ms, after_ms = _BASELINE_MS, max(after_ms, schedule.recover_ms + _AFTERMATH_MS)
        settings = self._set(schedule)
        duration_ms = max(before_ms + schedule.length_ms + after_ms, _end_of_surges_ms(settings))
        settle = None if self._settle is None else format_duration(self._settle)
        return {
            **{key: _locate(*source, folder) for key, source in self._sources.items()},
            "set": settings,
            "duration": format_ms(duration_ms),
            "settle": settle or (_HASTY_SETTLE if schedule.is_hasty else None),
            "faults": schedule.faults(before_ms, heal_all=bool(after_ms)),
            "invariants": [limit.model_dump(exclude_none=True) for limit in limits],
        }

    def _recovery_limit_ms(self) -> int:
        limits = (it.max or 0 for it in self._limits if it.metric == "recovery_ms")
        return int(max(limits, default=0))

    def _set(self, schedule: Schedule) -> dict[str, Any]:
        drawn = dict(schedule.workload)
        if schedule.recover_ms is not None or self._recovery_limit_ms():
            drawn = dict(workloads.stationary(drawn))
        if drawn:
            has_window = any(limit.metric.startswith("window_") for limit in self._limits)
            drawn["probes.rate"] = _WINDOW_PROBES_PER_S if has_window else 0
        settings = {WORKLOAD_PREFIX + name: value for name, value in drawn.items()}
        given = [(setting.path, setting.value) for setting in self._settings]
        if self._given.rate is not None:
            given.append((f"{WORKLOAD_PREFIX}rate", self._given.rate))
        for path, value in given:
            settings.pop(path, None)  # they apply in order, and the user's must come last
            settings[path] = value
        return settings


def _end_of_surges_ms(settings: Mapping[str, Any]) -> int:
    """A scenario is refused if its load ends before one of its steps or spikes begins."""
    given = {key: settings.get(WORKLOAD_PREFIX + key) or [] for key in ("steps", "spikes")}
    surges = Workload.model_validate(given)
    starts = [it.at for it in surges.steps] + [it.at for it in surges.spikes]
    return max((at // timedelta(milliseconds=1) + _SURGE_MS for at in starts), default=0)


def _locate(kind: Folder, name: str, folder: Path) -> str:
    """A name stays a name. A path is respelt as seen from the scenario."""
    file = find(kind, name)
    if file != Path(name):
        return name
    return f"{os.path.relpath(file.parent.resolve(), folder.resolve())}/{file.name}"


def _on_one_line(value: Any) -> Any:
    if isinstance(value, list):
        return [_on_one_line(item) for item in value]
    if isinstance(value, dict):
        value = CommentedMap(value)
        value.fa.set_flow_style()
    return value
