"""The baseline file: small JSON with one figure a line, made to be committed and diffed."""

import json
from collections.abc import Mapping
from pathlib import Path

from filelock import FileLock
from pydantic import JsonValue, ValidationError

from cachelab.errors import InputError
from cachelab.gate.baseline import ScenarioBaseline
from cachelab.gate.conditions import changes, conditions_of
from cachelab.gate.figure import known_breaches
from cachelab.gate.saving import require_writable, save
from cachelab.history.manifest import Manifest, Record
from cachelab.lab.store import home

BASELINE_FORMAT = 1
CANDIDATE_NAME = "candidate-baseline.json"
_INDENTED_LEVELS = 4


class _Contents(Record):
    format: int
    scenarios: dict[str, ScenarioBaseline]


def read_baselines(path: Path) -> dict[str, ScenarioBaseline]:
    """Every scenario in the file, or none if there is no file."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] > BASELINE_FORMAT:
            raise InputError(f"{path} was written by a newer cachelab: upgrade to read it")
        return _Contents.model_validate(stored).scenarios
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise InputError(f"cannot read the baseline {path}: {error.strerror}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise InputError(f"{path} is not a baseline: {place}: {first['msg']}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a baseline: {error}") from None
    except (KeyError, TypeError):
        raise InputError(f"{path} is not a baseline: it has no format number") from None


def require_storable(path: Path) -> None:
    """Refuse a damaged file, or a place that cannot be written, before any run is spent on it."""
    read_baselines(path)
    require_writable(_behind_link(path))


def store_baselines(path: Path, scenarios: Mapping[str, ScenarioBaseline]) -> None:
    """Add or replace these scenarios, and keep the file's others."""
    # The lock is kept out of the user's repository.
    with FileLock(home().parent / "baseline.lock"):
        merged = dict(sorted({**read_baselines(path), **scenarios}.items()))
        contents = _Contents(format=BASELINE_FORMAT, scenarios=merged)
        save(_behind_link(path), _laid_out(contents.model_dump(mode="json")) + "\n")


def baseline_for(manifest: Manifest, path: Path) -> ScenarioBaseline:
    """The baseline of the run that `manifest` describes. Refuses one that is not comparable."""
    name = manifest.name
    remedy = "Record one on this kind of machine with `cachelab baseline`, and commit it"
    scenarios = read_baselines(path)
    if name not in scenarios:
        found = f"holds only {', '.join(scenarios) or 'nothing'}"
        raise InputError(
            f"no baseline for {name}: {path} {found if path.exists() else 'does not exist'}. "
            f"{remedy}"
        )
    baseline = scenarios[name]
    if differing := changes(baseline.conditions, conditions_of(manifest)):
        raise InputError(
            f"the baseline for {name} in {path} was recorded under other conditions, "
            "so its figures cannot be compared (baseline -> now):\n"
            + "".join(f"  {line}\n" for line in differing)
            + f"{remedy}, or use `cachelab compare`, which needs no baseline"
        )
    for figure, _ in known_breaches(manifest.invariants):
        if figure not in baseline.by_figure:
            raise InputError(
                f"{figure.label} is marked known, but the baseline for {name} in {path} "
                f"has no figure to hold it to. {remedy}"
            )
    return baseline


def _behind_link(path: Path) -> Path:
    """Replacing a link would leave the file that it names as it was."""
    return path.resolve() if path.is_symlink() else path


def _laid_out(value: JsonValue, level: int = 0) -> str:
    if level == _INDENTED_LEVELS or not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        brackets = "{}"
        items = [f"{_laid_out(key)}: {_laid_out(item, level + 1)}" for key, item in value.items()]
    else:
        brackets = "[]"
        items = [_laid_out(item, level + 1) for item in value]
    body = ",\n".join("  " * (level + 1) + item for item in items)
    return f"{brackets[0]}\n{body}\n{'  ' * level}{brackets[1]}"
