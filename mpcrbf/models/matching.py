"""Reading a user's record as a model's signals."""

import numpy as np

from ..core.checks import position, require_same_dt
from ..core.scaling import SignalGroup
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
    remedy = "Give the data's `dt`, or resample them."
    require_same_dt("The model", model.dt, "the data", data.dt, remedy)
    given, own = ([name.casefold() for name in some] for some in (data.outputs, model.outputs))
    if set(given) & set(own) and given != own:
        raise ValueError(f"Give exactly the model's outputs, in its order: {list(model.outputs)}.")
    dynamics = model.dynamics
    y = _scaled(dynamics.outputs, data.outputs, data.y, "outputs")
    u = _scaled(dynamics.inputs, data.inputs, data.u, "inputs")
    d = _scaled(dynamics.disturbances, data.disturbances, data.d, "measured disturbances")
    return Track.of(y, np.hstack([u, d]), dynamics.narx.depth, model.lead)


def _scaled(group: SignalGroup, names: tuple[str, ...], values: Array, kind: str) -> Array:
    """Columns match by name. A record that shares no name with the model matches by position."""
    folded, wanted = ([name.casefold() for name in some] for some in (names, group.names))
    if set(names) >= set(group.names):
        values = values[:, [names.index(name) for name in group.names]]
    elif set(folded) & set(wanted):
        values = values[:, [position(name, folded, "column") for name in wanted]]
    elif len(names) != len(group):
        raise ValueError(
            f"The model's {kind} are {list(group.names)}; the data have {list(names)}."
        )
    return group.scale(values)
