"""From each released version of the model file to the next, as plain JSON values."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..validation import root_mean_square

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
    validation, physics = old["validation"], old["physics"]
    none, one = ([value] * len(old["y"]["names"]) for value in (0, 1))
    dynamics = {
        "kind": "learned",
        "inputs": old["u"],
        "outputs": old["y"],
        "disturbances": old["d"],
        "dt": old["dt"],
        "stable": validation["freely"],
        "narx": _narx_from_1(old["recurrence"], old["mixture"]),
        "mixture": old["mixture"],
        "noise": old["noise"]
        | {"load_pole": one, "colour": none, "colour_pole": none, "interval": one},
        "objections": [],
        "calibration": {"ratios": validation["stretch"]},
    }
    if physics:
        dynamics |= {"kind": "hybrid", "physics": physics["plant"], "mismatch": physics["mismatch"]}
    return {
        **{key: old[key] for key in ("time_unit", "units", "lead", "notes", "seed")},
        "dynamics": dynamics,
        "validation": _validation_from_1(validation),
        "review": {"channels": [], "attempts": []},
        "baseline": old["baseline"] and _model_from_1(old["baseline"]),
    }


def _validation_from_1(old: Document) -> Document:
    y, run, linear_run = (np.array(old[key], dtype=float) for key in ("y", "run", "linear_run"))
    return old | {
        "errors": root_mean_square(run - y).tolist(),
        "linear_errors": root_mean_square(linear_run - y).tolist(),
        "samples": len(y),
        "runs": old | {"training_rows": old["cloud"]},
    }


def _narx_from_1(old: Document, mixture: Document) -> Document:
    """Version 1 had one network for all outputs, and the same filters for every driver."""
    outputs, drivers = ([*range(len(old["window"][key]))] for key in ("output_lags", "delays"))
    window = old["window"] | {"filters": [old["window"]["filters"] for _ in drivers]}
    shares = np.array(mixture["shares"])
    size = len(old["low"])
    means = np.column_stack([np.ones(len(shares)), np.array(mixture["means"])[:, :size]])
    moments = (shares * means.T) @ means
    moments[1:, 1:] += np.tensordot(shares, mixture["covariances"], axes=1)[:size, :size]
    block = old | {
        "outputs": outputs,
        "drivers": drivers,
        "window": window,
        "curves": [None] * (len(outputs) + len(drivers)),
        "basis": old["basis"]
        | {"kind": {"Gates": "gates", "Radial": "radial"}[old["basis"]["part"]]},
        "moments": moments.tolist(),
    }
    return old | {"blocks": [block], "window": window, "spares": old["reserves"]}


def from_version_2(stored: Document) -> Document:
    """Its blocks had no hidden modes, and did not say where their populations lie."""
    dynamics, baseline = stored["dynamics"], stored.get("baseline")
    blocks = [block | {"modes": None, "regions": None} for block in dynamics["narx"]["blocks"]]
    dynamics = dynamics | {"narx": dynamics["narx"] | {"blocks": blocks}}
    return stored | {"dynamics": dynamics, "baseline": baseline and from_version_2(baseline)}


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: from_version_1, 2: from_version_2}
"""By the version that each reads."""
