"""Ceilings on metrics."""

import math
from collections.abc import Mapping, Sequence

from ..core.checks import number, position
from ..core.types import Array
from ..reporting.tables import shown
from .metrics import family, least_of

Requirements = Mapping[str, float | Mapping[str, float]]
"""`{metric: ceiling}` for every controller, and `{controller: {metric: ceiling}}` for one."""


def matching(metric: str, keys: Sequence[str]) -> list[str]:
    """ "iae" stands for "iae[cB]" and "iae[T]" alike."""
    position(metric, list(dict.fromkeys([*map(family, keys), *keys])), "metric")
    return [key for key in keys if metric in (key, family(key))]


def ceilings(requirements: Requirements, controller: str, keys: Sequence[str]) -> dict[str, float]:
    shared = {m: value for m, value in requirements.items() if not isinstance(value, Mapping)}
    own = requirements.get(controller)
    stated = shared | dict(own) if isinstance(own, Mapping) else shared
    return {
        key: number(ceiling, f"The requirement on {metric!r}", least=least_of(metric))
        for metric, ceiling in stated.items()
        for key in matching(metric, keys)
    }


def unmet(requirements: Requirements, scores: Mapping[str, Mapping[str, float]]) -> list[str]:
    return [
        f"Requirement not met: {name} {problem}"
        for name, values in scores.items()
        for key, ceiling in ceilings(requirements, name, list(values)).items()
        if (problem := _shortfall(key, values, ceiling))
    ]


def _shortfall(key: str, values: Mapping[str, float], ceiling: float) -> str:
    if values[key] > ceiling:
        return f"has {key} {shown(values[key])}, above {ceiling:g}."
    if values["cost"] == math.inf:  # the counts of such a run cover only its start
        return f"did not finish, so its {key} is not known."
    if math.isnan(values[key]):
        return (
            f"has no {key}. Only a setpoint step that stands out from the noise has one, so "
            "require it of such outputs by name, or require `iae`."
        )
    return ""


def worst(scores: Array, names: Sequence[str]) -> dict[str, float]:
    """Of a row for each seed. A metric that one of them lacks is not known."""
    return dict(zip(names, scores.max(axis=0).tolist(), strict=True))
