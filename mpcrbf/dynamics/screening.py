"""Refusing records from which no model can be learned, with the cause."""

from collections.abc import Sequence

import numpy as np

from ..data.dataset import Dataset

FEWEST_SAMPLES = 30


def experiments_of(data: Dataset | Sequence[Dataset]) -> list[Dataset]:
    experiments = list(data) if isinstance(data, Sequence) else [data]
    if not experiments or not all(isinstance(e, Dataset) for e in experiments):
        raise TypeError("Give a Dataset, or a list of them. `read_data` makes one from a file.")
    first = experiments[0]
    for number, other in enumerate(experiments[1:], start=2):
        if _names(other) != _names(first):
            raise ValueError(
                f"Experiment {number} has the signals {_names(other)}, but the first has "
                f"{_names(first)}. Give all the same names, in the same order."
            )
        if abs(other.dt / first.dt - 1) > 0.02:
            raise ValueError(
                f"Experiment {number} is sampled every {other.dt:g} and the first every "
                f"{first.dt:g}. Resample them to one `dt`."
            )
    _check_signals(experiments)
    return [experiment for experiment in experiments if len(experiment) > 1]


def _names(data: Dataset) -> tuple[tuple[str, ...], ...]:
    return data.inputs, data.disturbances, data.outputs


def _check_signals(experiments: list[Dataset]) -> None:
    first = experiments[0]
    drivers = first.inputs + first.disturbances
    table = np.vstack([np.hstack([e.u, e.d, e.y]) for e in experiments])
    for name, column in zip(drivers + first.outputs, table.T, strict=True):
        values = column[~np.isnan(column)]
        if len(values) < FEWEST_SAMPLES:
            raise ValueError(
                f"Too few samples of {name!r}: {len(values)}. "
                f"Identification needs at least {FEWEST_SAMPLES}, and does well with thousands."
            )
        if np.ptp(values) <= 1e-12 * np.abs(values).max():
            raise ValueError(
                f"{name!r} is constant at {values[0]:g}, so nothing can be learned about it. "
                "Leave it out, or record a test in which it moves."
            )
