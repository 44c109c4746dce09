"""The model file: JSON, with a format version and nothing but names and numbers."""

import json
import math
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..core.equation_plant import EquationPlant
from ..core.files import PathLike, write_file
from ..core.system import Group, Noise
from ..data.window import Window
from ..networks.basis import Gates
from ..networks.mixture import Mixture
from ..networks.novelty import Density
from ..networks.radial import Radial
from .kalman import noise_numbers
from .model import Model
from .physics import Physics
from .recurrence import Recurrence
from .reserves import Reserves
from .validation import Validation

FORMAT, VERSION = "mpcrbf model", 1
LARGEST_FILE = 100_000_000
# These classes' fields are the format. Changing one takes a new VERSION and a migration.
PARTS = {
    part.__name__: part
    for part in (
        Density,
        Gates,
        Group,
        Mixture,
        Model,
        Noise,
        Physics,
        Radial,
        Recurrence,
        Reserves,
        Validation,
        Window,
    )
}


def save_model(model: Model, path: PathLike) -> None:
    document = {"format": FORMAT, "version": VERSION, "model": _encoded(model)}
    write_file(path, json.dumps(document, allow_nan=False, ensure_ascii=False) + "\n")


def load_model(path: PathLike, physics: EquationPlant | None = None) -> Model:
    """Open a file written by `model.save`. A hybrid model needs its `physics` again."""
    if Path(path).stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is larger than any model file ({LARGEST_FILE:,} bytes).")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(
            f"{path} is truncated, or is not a model file. Copy or save the model again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a model file. `model.save` writes one.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer mpcrbf; this one reads up to "
            f"{VERSION}. Upgrade mpcrbf."
        )
    try:
        model: Model = _decoded(document["model"])
        model.recurrence.equations  # noqa: B018 - proves that the parts fit together
        np.asarray_chkfinite(np.append(model.recurrence.theta, noise_numbers(model.noise)))
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        RuntimeError,
        TypeError,
        ValueError,
    ) as error:
        raise ValueError(
            f"{path} is damaged ({error!r:.80}). Copy or save the model again."
        ) from None
    if not model.physics:
        return model
    saved: Any = model.physics.plant
    if physics is None or _outline(physics) != saved:
        raise ValueError(
            f"{path} is a hybrid model, and a file holds no equations. Pass the same plant again, "
            f"as load_model(path, physics=...). It had {saved}."
        )
    hybrid = replace(model.physics, plant=physics)
    baseline = model.baseline and replace(model.baseline, physics=hybrid)
    return replace(model, physics=hybrid, baseline=baseline)


def _outline(plant: EquationPlant) -> dict[str, Any]:
    signals = {"states": plant.states, "inputs": plant.inputs, "outputs": plant.outputs}
    names = {role: [signal.name for signal in group] for role, group in signals.items()}
    return names | {"dt": plant.dt, "parameters": {p.name: p.nominal for p in plant.parameters}}


def _encoded(value: Any) -> Any:
    if is_dataclass(value):
        parts = {field.name: _encoded(getattr(value, field.name)) for field in fields(value)}
        return {"part": type(value).__name__, **parts}
    if isinstance(value, np.ndarray):
        values = [v if math.isfinite(v) else None for v in value.ravel().tolist()]
        return {"shape": value.shape, "values": values}
    if isinstance(value, EquationPlant):
        value = _outline(value)
    if isinstance(value, dict):
        return {"mapping": value}
    return value.item() if isinstance(value, np.generic) else value


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(value)
    if not isinstance(value, dict):
        return value
    if "part" in value:
        return PARTS[value.pop("part")](**{name: _decoded(v) for name, v in value.items()})
    if "mapping" in value:
        return dict(value["mapping"])
    return np.asarray(value["values"], dtype=float).reshape(value["shape"])
