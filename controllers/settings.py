"""The settings that every controller has, and helpers for those given by signal name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar

from numpy.typing import ArrayLike

from mpcrbf.core.checks import by_name, count, number, position
from mpcrbf.core.controller import Status
from mpcrbf.core.types import Array, Limit

Handler = Callable[[Status], ArrayLike | Sequence[str] | None]
Limits = Mapping[str, Limit]
RateLimits = Mapping[str, Limit | float]
ByName = Mapping[str, float]
PATIENCE = 30
"""Steps: a little over the default horizon, beyond which a model's forecast says little."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """A controller's constructor keywords. A subclass adds its own, and checks each of them once,
    in `__post_init__`. What needs the model to check is checked where it is used."""

    DERIVED: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """Settings that, if they were left out, are worked out again when these others change."""

    limits: Limits | None = None
    rate_limits: RateLimits | None = None
    patience: int = PATIENCE
    on_failure: Handler | None = None

    def __post_init__(self) -> None:
        for name, value in self.keywords().items():  # so that the caller's own cannot change ours
            object.__setattr__(self, name, value)
        count(self.patience, "patience")
        if not (self.on_failure is None or callable(self.on_failure)):
            raise ValueError(
                f"`on_failure` must be a function of the status, not {self.on_failure!r}."
            )

    def keywords(self) -> dict[str, Any]:
        """With copies of mappings and lists."""
        return {field.name: _copied(getattr(self, field.name)) for field in fields(self)}


def numbers_by_name(
    values: ByName | None, names: Sequence[str], default: Array, what: str, least: float = 0
) -> Array:
    result = default.copy()
    for name, value in by_name(values, what).items():
        result[position(name, names)] = number(value, f"{what}[{name!r}]", least=least)
    return result


def ranges_around(setting: str, values: ByName, factor: float) -> dict[str, tuple[float, float]]:
    """For `tuning_ranges`."""
    return {f"{setting}.{name}": (v / factor, v * factor) for name, v in values.items() if v}


def _copied(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, list) else value
