"""Version 2 of the controller file: how its settings, its state and a trained policy are stored.

The state's keys are the names of the declared state buffers. Renaming one, or changing what it
holds, takes a new version and a migration.
"""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from mpcrbf.core.scaling import Scaling
from mpcrbf.core.types import Array, Default
from mpcrbf.models.first_order import FirstOrder
from mpcrbf.models.storage.codecs import (
    ARRAY,
    NUMBER,
    POSITIVE,
    WHOLE,
    Codec,
    optional,
    part,
    require,
)
from mpcrbf.models.storage.documents import Format
from mpcrbf.models.storage.schema import BASIS, NOISE, SIGNALS

from ..network_law import Policy
from ..uncertainty import Uncertainty

VERSION = 2
CONTROLLER_FILE = Format("controller", VERSION)
FUNCTIONS = ("derived", "on_failure")
"""The settings that hold code. A file says only that they were there."""

SCALING = part(Scaling, centre=("centre", ARRAY), spread=("spread", POSITIVE))
ROUGH_MODEL = part(
    FirstOrder,
    poles=("poles", ARRAY),
    gains=("gains", ARRAY),
    noise=("noise", NOISE),
    inputs=("inputs", SIGNALS),
    outputs=("outputs", SIGNALS),
    dt=("dt", NUMBER),
)
POLICY = part(
    Policy,
    basis=("basis", BASIS),
    weights=("weights", ARRAY),
    requests=("requests", SCALING),
    moves=("moves", SCALING),
    lags=("lags", WHOLE),
    lookahead=("lookahead", optional(WHOLE)),
    rough_model=("rough_model", ROUGH_MODEL),
)


def _written_number(value: float) -> float | str:
    """JSON has no infinity and no NaN, so those are "inf", "-inf" and "nan"."""
    return float(value) if math.isfinite(value) else str(float(value))


def _written_limit(limit: Any) -> Any:
    """A (low, high), one of its sides, or the size of the largest move."""
    if isinstance(limit, Default):
        return {"default": _written_number(limit)}
    if limit is None or np.ndim(limit) == 0:
        return None if limit is None else _written_number(limit)
    return [_written_limit(side) for side in limit]


def _read_limit(stored: Any) -> Any:
    if isinstance(stored, dict):
        return Default(stored["default"])
    if isinstance(stored, list):
        return tuple(map(_read_limit, stored))
    return None if stored is None else float(stored)


def _plain(value: Any) -> Any:
    """Numbers, text, and lists and mappings of them, in any library's types."""
    if hasattr(value, "items"):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(each) for each in value]
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    raise TypeError(f"A file holds numbers and text, so it cannot hold the setting {value!r}.")


LIMITS = Codec(
    write=lambda limits: {name: _written_limit(limit) for name, limit in limits.items()},
    read=lambda stored: {name: _read_limit(limit) for name, limit in stored.items()},
)
PLAIN = Codec(_plain, read=lambda stored: stored)
SETTINGS = {
    "limits": LIMITS,
    "rate_limits": LIMITS,
    "priorities": Codec(_plain, lambda names: names or ()),
    "uncertainty": Codec(
        write=lambda given: {f.name: _plain(getattr(given, f.name)) for f in fields(given)},
        read=lambda stored: Uncertainty(**stored),
    ),
    "derived": Codec(lambda formulas: list(formulas) or None, list),
    "on_failure": Codec(lambda handler: True, bool),
    "network": Codec(lambda untrained: None, lambda nothing: None),  # the policy is its outcome
}
"""Any other is `PLAIN`."""


def written_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: optional(SETTINGS.get(name, PLAIN)).write(v) for name, v in settings.items()}


def read_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    return {name: optional(SETTINGS.get(name, PLAIN)).read(v) for name, v in stored.items()}


def written_state(state: Mapping[str, Array]) -> dict[str, Any]:
    """With a checksum, since almost any number could be a state, and a wrong one could be sent."""
    numbers = {name: list(map(_written_number, array.tolist())) for name, array in state.items()}
    return {"checksum": _checksum(numbers), "numbers": numbers}


def read_state(stored: Mapping[str, Any]) -> dict[str, Array]:
    state = {name: np.array(values, dtype=float) for name, values in stored["numbers"].items()}
    require(written_state(state)["checksum"] == stored["checksum"], "its state has been altered")
    return state


def _checksum(numbers: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(numbers, sort_keys=True).encode()).hexdigest()
