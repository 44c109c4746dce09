"""Connecting a controller's signals to a plant's."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from ..core.checks import position, require_same_dt
from ..core.controller import Controller
from ..core.derived import Formulas
from ..core.plant import Plant
from ..core.signals import names_of
from ..core.types import Expr, Fields


@dataclass(frozen=True)
class Wiring:
    """Where the controller's signals stand among the plant's. Other inputs stay nominal."""

    inputs: list[int]
    outputs: list[int]
    disturbances: list[int]
    output_names: tuple[str, ...]
    """The controller's names for its outputs."""

    @classmethod
    def of(cls, controller: Controller, plant: Plant) -> "Wiring":
        if isinstance(controller, type):
            raise TypeError(
                f"Give a controller, such as {controller.__name__}(model), not its class."
            )
        if not all(callable(getattr(controller, name, None)) for name in ("reset", "step")):
            raise TypeError(f"A controller needs `reset` and `step`; {controller!r} lacks them.")
        if (dt := getattr(controller, "dt", None)) is not None:
            remedy = "Give the plant that `dt`, or learn the model from data with the plant's."
            require_same_dt("The controller", dt, "the plant", plant.dt, remedy)
        inputs, outputs = (getattr(controller, group, ()) for group in ("inputs", "outputs"))
        known = getattr(controller, "disturbances", ()) if inputs else plant.measured
        if known and not plant.measured:
            raise ValueError(
                f"The controller needs {list(known)}. Give the plant measured={list(known)}."
            )
        measured = _matched(known, plant.measured, "measured disturbance") if known else []
        return cls(
            _matched(inputs, names_of(plant.inputs), "input"),
            _matched(outputs, names_of(plant.outputs), "output"),
            [plant.measured_positions[i] for i in measured],
            tuple(outputs) or names_of(plant.outputs),
        )


def plant_names(controller: Controller, plant: Plant) -> dict[str, str]:
    """For each of the controller's own."""
    wiring = Wiring.of(controller, plant)
    groups = (
        (wiring.output_names, wiring.outputs, plant.outputs),
        (getattr(controller, "inputs", ()), wiring.inputs, plant.inputs),
        (getattr(controller, "disturbances", ()), wiring.disturbances, plant.parameters),
    )
    return {
        name: signals[at].name
        for own, places, signals in groups
        for name, at in zip(own, places, strict=False)
    }


def derived_of(controller: Controller) -> Formulas:
    own = getattr(controller, "settings", {}).get("derived")
    return own if isinstance(own, Mapping) else {}


def formulas_of(controller: Controller, plant: Plant) -> Formulas:
    """Those of its derived signals, for values under the plant's names."""
    names = plant_names(controller, plant)

    def renamed(formula: Callable[[Fields], Expr]) -> Callable[[Fields], Expr]:
        return lambda v: formula(Fields(**{own: v[name] for own, name in names.items()}))

    return {name: renamed(formula) for name, formula in derived_of(controller).items()}


def _matched(own: Sequence[str], known: Sequence[str], kind: str) -> list[int]:
    """By name. Order alone counts only where nothing can be crossed: for one signal, or for the
    numbered names of a Dataset that was given none."""
    numbered = all(re.fullmatch(rf"[uyd]{i + 1}", name) for i, name in enumerate(own))
    if not own or (
        len(own) == len(known) and not set(own) & set(known) and (numbered or len(own) == 1)
    ):
        return list(range(len(known)))
    return [position(name, known, f"plant {kind}") for name in own]
