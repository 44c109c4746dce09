"""Reading a controller file."""

from typing import Any

import numpy as np

from mpcrbf.core.checks import position
from mpcrbf.core.controller import CodeNeededError
from mpcrbf.models.model import Model
from mpcrbf.models.storage.model_file import MODEL_FILE, model_from
from mpcrbf.models.storage.schema import PhysicsNeededError
from mpcrbf.reporting.files import PathLike

from ..inversion.controller import Inversion
from ..mpc.controller import MPC, LinearMPC
from ..network_controller import NetworkController
from ..pid.fixed import PID
from ..pid.scheduled import ScheduledPID
from ..supervised import Supervised
from .migrations import MIGRATIONS
from .saving import scalings_of
from .schema import CONTROLLER_FILE, FUNCTIONS, POLICY, VERSION, read_settings, read_state

BUNDLED = {k.__name__: k for k in (MPC, LinearMPC, Inversion, NetworkController, PID, ScheduledPID)}
SAME_SCALING = 1e-6
"""In spreads. Another machine's integrator may differ by this much."""


def load_controller(
    path: PathLike, physics: Any = None, *, kind: type | None = None, **functions: Any
) -> Any:
    """Open a file written by `controller.save`, to carry on from where that controller stood.

    A file holds no code, so pass again whatever was code: as `physics`, the plant behind a hybrid
    model or the one that the controller was built on; `derived` and `on_failure`; and as `kind`,
    a class of your own.
    """
    document = CONTROLLER_FILE.read(path)
    subject = _subject(document, path, physics)
    with CONTROLLER_FILE.reporting_damage(path):
        settings = read_settings(document["settings"])
        state = read_state(document["state"])
        for version in range(document["version"], VERSION):
            state = MIGRATIONS[version](state)
        name = str(document["controller"])
        left_out = set(document["left_out"])
        scalings = {
            signal: np.array(pair, dtype=float) for signal, pair in document["scalings"].items()
        }
    if kind is None and name not in BUNDLED:
        raise CodeNeededError(f"{path} holds a {name!r}. Pass that class, as `kind`.")
    settings |= _functions(settings, functions, path)
    try:
        controller: Supervised[Any, Any] = (kind or BUNDLED[name])(subject, **settings)
        _require_same(scalings, scalings_of(controller._supervisor))
        controller._resume(state, left_out)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot be resumed. {error}") from None
    return controller


def _subject(document: dict[str, Any], path: PathLike, physics: Any) -> Any:
    try:
        with CONTROLLER_FILE.reporting_damage(path):
            if "model" in (stored := document["subject"]):
                return model_from(MODEL_FILE.checked(stored["model"], path), Model, physics)
            if "policy" in stored:
                return POLICY.read(stored["policy"])
            if physics is None:
                raise PhysicsNeededError(stored["equations"])
            return physics
    except PhysicsNeededError as outline:
        raise CodeNeededError(
            f"{path} rests on equations, and a file holds none. Pass the same plant again, as "
            f"load_controller(path, physics=...). It was {outline}."
        ) from None


def _functions(settings: dict[str, Any], given: dict[str, Any], path: PathLike) -> dict[str, Any]:
    for name in given:
        position(name, FUNCTIONS, "keyword")
    if missing := [name for name in FUNCTIONS if settings.get(name) and name not in given]:
        raise CodeNeededError(
            f"{path} holds no functions, and this controller had {' and '.join(missing)}. Pass "
            f"the same again, as load_controller(path, {missing[0]}=...)."
        )
    if (formulas := given.get("derived")) and set(formulas) == set(settings.get("derived") or ()):
        return given | {"derived": {name: formulas[name] for name in settings["derived"]}}
    return given


def _require_same(saved: dict[str, Any], now: dict[str, list[float]]) -> None:
    def same(name: str) -> bool:
        known = name in saved and name in now
        return known and np.allclose(saved[name], now[name], 0, SAME_SCALING * now[name][1])

    if differing := [name for name in saved | now if not same(name)]:
        raise ValueError(
            f"The signals {differing} are not as they were. Pass the plant and the formulas that "
            "it was saved with."
        )
