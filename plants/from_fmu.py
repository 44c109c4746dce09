"""A functional mock-up unit for co-simulation, of FMI 2 or 3, as a plant."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mpcrbf.core.checks import position
from mpcrbf.core.extras import import_extra
from mpcrbf.core.plant import Plant
from mpcrbf.core.signals import Signal, names_of, nominal_of
from mpcrbf.core.types import Array
from mpcrbf.reporting.files import PathLike

from .fmu_instance import Instance, unpacked

REAL_TYPES = ("Real", "Float64")


def from_fmu(
    path: PathLike,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    **settings: Any,
) -> Plant:
    """Names, units, start values and ranges come from the file, and time is in seconds.

    `inputs` and `outputs` choose among its real variables; by default they are all that it calls
    so. Its other inputs, and its parameters, are the plant's parameters. `settings` are a plant's;
    `dt` is by default the file's step size.
    """
    import_extra("fmpy", "fmu", "`from_fmu`")
    return _FMU(Path(path), inputs, outputs, **settings)


class _FMU(Plant):
    """It keeps the file's bytes, so that workers on other machines need no copy."""

    time_unit = "s"

    def __init__(
        self,
        path: Path,
        inputs: Sequence[str] | None,
        outputs: Sequence[str] | None,
        **settings: Any,
    ) -> None:
        self._archive = path.read_bytes()
        description = unpacked(self._archive, path).description
        reals = {
            v.name: v
            for v in description.modelVariables
            if v.type in REAL_TYPES and not v.dimensions
        }
        driven = _chosen(
            inputs, {n: v for n, v in reals.items() if v.causality == "input"}, "input"
        )
        read = _chosen(outputs, reals, "output")
        others = [
            v for v in reals.values() if v.causality in ("input", "parameter") and v not in driven
        ]
        self.inputs, self.parameters = tuple(map(_signal, driven)), tuple(map(_signal, others))
        self.outputs = tuple(Signal(v.name, _declared(v, "unit") or "") for v in read)
        self._written = [v.valueReference for v in (*driven, *others)]
        self._read = [v.valueReference for v in read]
        self._in_file = nominal_of([*self.inputs, *self.parameters])
        self._fixed = np.array([v.variability == "fixed" for v in (*driven, *others)])
        if (
            settings.setdefault("dt", getattr(description.defaultExperiment, "stepSize", None))
            is None
        ):
            raise ValueError(f"{path} states no step size. Give `dt`, in seconds.")
        super().__init__(**settings)

    def start(self) -> tuple[tuple[Instance, Array], Array]:
        """The state is the running simulator, and the values that it was last given."""
        values = np.append(self.nominal_input, self.nominal_parameters)
        instance = Instance(self._archive, self._changes(self._in_file, values))
        return (instance, values), instance.read(self._read)

    def step(self, x: tuple[Instance, Array], u: Array, p: Array) -> tuple[Any, Array]:
        (instance, before), values = x, np.append(u, p)
        if (refused := self._fixed & (values != before)).any():
            raise ValueError(
                f"The FMU lets {names_of([*self.inputs, *self.parameters])[refused.argmax()]!r} "
                "be set only at the start. Give it as a nominal value or as `uncertain`, or export "
                "it as an input or a tunable parameter."
            )
        instance.advance(self._changes(before, values), self.dt)
        return (instance, values), instance.read(self._read)

    def _changes(self, before: Array, after: Array) -> dict[int, float]:
        return {self._written[i]: after[i] for i in np.flatnonzero(before != after)}


def _chosen(names: Sequence[str] | None, variables: dict[str, Any], causality: str) -> list[Any]:
    if names is None:
        names = [name for name, v in variables.items() if v.causality == causality]
    if not names:
        raise ValueError(
            f"The FMU has no real {causality}. Export it with one, or name a variable in "
            f"`{causality}s`."
        )
    known = list(variables)
    names = [names] if isinstance(names, str) else names
    return [variables[known[position(name, known, f"FMU {causality}")]] for name in names]


def _signal(variable: Any) -> Signal:
    """Tools write the largest double for a side that has no bound."""
    sides = (float(_declared(variable, side) or math.nan) for side in ("min", "max"))
    low, high = (
        s if abs(s) < 1e300 else end for s, end in zip(sides, (-math.inf, math.inf), strict=True)
    )
    unit = _declared(variable, "unit") or ""
    start = float(variable.start or 0)
    return Signal(variable.name, unit, start, (low, high))


def _declared(variable: Any, attribute: str) -> Any:
    """The variable's own, or else its type's."""
    return getattr(variable, attribute) or getattr(variable.declaredType, attribute, None)
