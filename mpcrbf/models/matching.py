"""Reading a user's record as a model's signals."""

import numpy as np

from ..core.checks import require_same_dt
from ..core.labels import merged_units, places_of, share_a_name
from ..core.types import Array
from ..data.dataset import Dataset
from ..estimation.forecasting import Track
from .contents import ModelContents


def track_of(data: Dataset, model: ModelContents) -> Track:
    """The record, scaled and aligned as the model reads it."""
    if not isinstance(data, Dataset):
        raise TypeError(f"Give a Dataset, not a {type(data).__name__}.")
    if len(data) == 0:
        raise ValueError("The Dataset has no samples.")
    units = {"Time": model.time_unit, **model.units}
    merged_units(units, data.all_units, "the model", "the data")
    remedy = "Give the data's `dt`, or resample them."
    require_same_dt("The model", model.dt, "the data", data.dt, remedy)
    dynamics = model.dynamics
    y = dynamics.outputs.scale(data.y[:, output_columns(data, model)])
    u = data.u[:, _columns(model.inputs, data.inputs, "inputs")]
    d = data.d[:, _columns(model.disturbances, data.disturbances, "measured disturbances")]
    drivers = dynamics.system.drivers.scale(np.hstack([u, d]))
    return Track.of(y, drivers, dynamics.narx.depth, model.lead)


def like_outputs(values: Array, data: Dataset, model: ModelContents) -> Array:
    """Scaled outputs in the model's order, as columns that stand where `data.y` has them."""
    return model.dynamics.outputs.unscale(values)[:, np.argsort(output_columns(data, model))]


def output_columns(data: Dataset, model: ModelContents) -> list[int]:
    if len(data.outputs) != len(model.outputs):
        raise ValueError(f"Give exactly the model's outputs: {list(model.outputs)}.")
    return _columns(model.outputs, data.outputs, "outputs")


def _columns(names: tuple[str, ...], given: tuple[str, ...], kind: str) -> list[int]:
    """Columns match by name. A record that shares no name with the model matches by position."""
    if len(given) == len(names) and not share_a_name(names, given):
        return list(range(len(names)))
    return places_of(names, given, f"The data's {kind}", "Name them as the model does.")
