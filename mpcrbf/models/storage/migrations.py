"""From each released version of the model file to the next, as plain JSON values."""

from collections.abc import Callable
from typing import Any

import numpy as np

Document = dict[str, Any]


def from_version_1(stored: Document) -> Document:
    return _model_from_1(_untagged(stored))


def _untagged(value: Any) -> Any:
    """Version 1 wrapped arrays and mappings, and named each object's class under "part"."""
    if not isinstance(value, dict):
        return value
    if "mapping" in value:
        return value["mapping"]
    if "part" in value:
        return {key: _untagged(item) for key, item in value.items()}
    return np.array(value["values"], dtype=object).reshape(value["shape"]).tolist()


def _model_from_1(old: Document) -> Document:
    narx, validation, physics = old["recurrence"], old["validation"], old["physics"]
    basis = narx["basis"] | {"kind": {"Gates": "gates", "Radial": "radial"}[narx["basis"]["part"]]}
    dynamics = {
        "kind": "learned",
        "inputs": old["u"],
        "outputs": old["y"],
        "disturbances": old["d"],
        "dt": old["dt"],
        "stable": validation["freely"],
        "narx": narx | {"basis": basis, "spares": narx["reserves"]},
        "mixture": old["mixture"],
        "noise": old["noise"],
        "calibration": {"ratios": validation["stretch"]},
    }
    if physics:
        dynamics |= {"kind": "hybrid", "physics": physics["plant"], "mismatch": physics["mismatch"]}
    return {
        **{key: old[key] for key in ("time_unit", "units", "lead", "notes", "seed")},
        "dynamics": dynamics,
        "validation": validation | {"training_rows": validation["cloud"]},
        "baseline": old["baseline"] and _model_from_1(old["baseline"]),
    }


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: from_version_1}
"""By the version that each reads."""
