"""What a scenario tells a controller at each sample: setpoints, limits and measured disturbances.

With a preview, each comes as a sequence wherever it changes within that many samples.
"""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.controller import Controller
from ..core.derived import Derived
from ..core.plant import Plant
from ..core.signals import names_of
from ..core.types import Array
from .conditions import Conditions
from .wiring import Wiring, derived_of

BySample = Callable[[int], Any]


def setpoints_for(controller: Controller, wiring: Wiring, conditions: Conditions) -> BySample:
    pairs = zip(wiring.output_names, wiring.outputs, strict=True)
    own = derived_of(controller)
    columns = {name: conditions.setpoints[:, at] for name, at in pairs}
    columns |= {name: path for name, path in conditions.derived_setpoints.items() if name in own}
    columns = {name: path for name, path in columns.items() if not np.isnan(path[0])}
    preview = _preview(controller)
    return _when_changing(
        list(columns.values()),
        len(conditions.setpoints),
        preview,
        lambda k: {name: float(path[k]) for name, path in columns.items()},
        lambda k: {name: _ahead(path, k + 1, preview) for name, path in columns.items()},
    )


def keywords_for(
    controller: Controller, plant: Plant, wiring: Wiring, conditions: Conditions
) -> dict[str, BySample]:
    """For `step`: only those that there is something to say about."""
    found = {}
    if wiring.disturbances:
        found["disturbance"] = _disturbances(controller, wiring, conditions)
    if conditions.limits and takes(controller, "limits"):
        found["limits"] = _limits(controller, plant, wiring, conditions)
    return found


def takes(controller: Controller, keyword: str) -> bool:
    """A user's controller needs only `reset` and `step(y, setpoint)`."""
    parameters = inspect.signature(controller.step).parameters.values()
    return any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in parameters)


def _disturbances(controller: Controller, wiring: Wiring, conditions: Conditions) -> BySample:
    table = conditions.parameters[:, wiring.disturbances]
    if not (getattr(controller, "takes_forecasts", False) and (preview := _preview(controller))):
        return lambda k: table[k].copy()
    return _when_changing(
        list(table.T), len(table), preview, table.__getitem__, lambda k: _ahead(table, k, preview)
    )


def _limits(
    controller: Controller, plant: Plant, wiring: Wiring, conditions: Conditions
) -> BySample:
    """A sequence starts with the present move: for an output, that is the next sample."""
    inputs = getattr(controller, "inputs", ()) or names_of(plant.inputs)
    known = {
        plant.inputs[at].name: (name, 0) for name, at in zip(inputs, wiring.inputs, strict=True)
    }
    if getattr(controller, "keeps_output_limits", True):
        pairs = zip(wiring.output_names, wiring.outputs, strict=True)
        known |= {plant.outputs[at].name: (name, 1) for name, at in pairs}
        groups = inputs, wiring.output_names, getattr(controller, "disturbances", ())
        derived = Derived.of(derived_of(controller), *groups)
        known |= {
            name: (name, int(not hard))
            for name, hard in zip(derived.names, derived.hard, strict=True)
        }
    told = [(*known[name], sides) for name, sides in conditions.limits.items() if name in known]

    def steady(k: int) -> dict[str, Any]:
        return {name: tuple(_stated(side[k].item()) for side in sides) for name, _, sides in told}

    def coming(k: int) -> dict[str, Any]:
        return {
            name: tuple(_stated(_ahead(side, k + late, preview)) for side in sides)
            for name, late, sides in told
        }

    columns = [side for *_, sides in told for side in sides]
    preview = _preview(controller)
    return _when_changing(columns, len(conditions.setpoints), preview, steady, coming)


def _stated(side: Array | float) -> Array | float | None:
    return None if np.isnan(side).all() else side


def _when_changing(
    columns: list[Array], samples: int, preview: int, steady: BySample, coming: BySample
) -> BySample:
    """`steady` is asked once for each stretch with no change."""
    table = np.nan_to_num(np.reshape(columns, (len(columns), samples)), nan=np.inf, posinf=np.inf)
    changes = np.append(True, (table[:, 1:] != table[:, :-1]).any(axis=0))
    stretch: list[int] = (np.cumsum(changes) - 1).tolist()
    values = [steady(k) for k in np.flatnonzero(changes).tolist()]
    if not preview:
        return [values[i] for i in stretch].__getitem__
    return lambda k: (
        values[stretch[k]] if stretch[k] == stretch[min(k + preview, samples - 1)] else coming(k)
    )


def _ahead(path: Array, first: int, steps: int) -> Array:
    return path[min(first, len(path) - 1) : first + steps]


def _preview(controller: Controller) -> int:
    return getattr(controller, "preview_steps", 0)
