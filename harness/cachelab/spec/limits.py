"""Limits as typed on the command line: `METRIC[:REGION][:PHASE]=MAX`, or `>=MIN`."""

import math
import re
from collections.abc import Collection, Sequence
from typing import get_args

from cachelab.errors import InputError
from cachelab.spec.invariant import Invariant, Metric, Phase
from cachelab.spec.suggest import suggestion

_LIMIT = re.compile(r"([^<>=]+)(<=|>=|=)([^<>=]*)")
_FRACTIONS = ("error_rate", "hit_rate", "gutter_hit_rate")


def parse_limit(text: str, regions: Collection[str] | None = None) -> Invariant:
    """Read `window_p99_ms:frankfurt:during=250`. With `regions`, any other region is an error."""
    try:
        return _parse(text, regions)
    except ValueError as error:
        raise InputError(f"--limit {text}: {error}") from None


def with_limits(invariants: Sequence[Invariant], limits: Sequence[Invariant]) -> list[Invariant]:
    """Each limit replaces the invariant with its metric, region and phase. Limits come last."""
    replaced = {(limit.metric, limit.region, limit.phase) for limit in limits}
    return [*(it for it in invariants if (it.metric, it.region, it.phase) not in replaced), *limits]


def why_senseless(invariant: Invariant) -> str | None:
    """Why its numbers decide the verdict whatever is measured."""
    bounds = [bound for bound in (invariant.min, invariant.max) if bound is not None]
    if min(bounds) < 0:
        return f"{invariant.metric} is never below 0"
    if bounds != sorted(bounds):
        return "`min` is above `max`"
    if invariant.metric in _FRACTIONS and (most := max(bounds)) > 1:
        return f"{invariant.metric} is a fraction from 0 to 1: for {most:g}%, write {most / 100:g}"
    return None


def _parse(text: str, regions: Collection[str] | None) -> Invariant:
    match = _LIMIT.fullmatch(text)
    if not match or match[1].count(":") > 2:
        raise ValueError("write METRIC=MAX, METRIC:REGION:PHASE=MAX or METRIC>=MIN")
    metric, *scope = (part.strip() for part in match[1].split(":"))
    phases = get_args(Phase)
    _require("metric", metric, get_args(Metric))
    if len(scope) == 1 and scope[0] in phases:
        scope.insert(0, "")
    region, phase = [*scope, "", ""][:2]
    if region and regions is not None and phase:
        _require("region", region, regions)
    elif region and regions is not None:
        _require("region or phase", region, [*regions, *phases])
    if phase:
        _require("phase", phase, phases)
    bound = {"min" if match[2] == ">=" else "max": _number(match[3])}
    limit = Invariant.model_validate(
        {"metric": metric, "region": region or None, "phase": phase or None, **bound}
    )
    if cause := why_senseless(limit):
        raise ValueError(cause)
    return limit


def _require(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise ValueError(f"there is no {kind} {name!r}. {suggestion(name, known)}")


def _number(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError(
            f"{text!r} is not a plain number of 0 or more. The unit is in the metric's name,"
            " and a rate or share is a fraction, such as 0.01"
        )
    return number
