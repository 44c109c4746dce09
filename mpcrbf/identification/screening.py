"""Refusing records from which no model can be learned, with the cause."""

from collections.abc import Sequence

import numpy as np

from ..core.checks import require_same_dt
from ..core.labels import merged_units
from ..data.dataset import Dataset
from ..data.window import complete, held
from .records import bridged, runs

FEWEST_SAMPLES, FEWEST_AFTER_MOVE, FEWEST_IN_A_ROW = 30, 5, 8


def experiments_of(data: Dataset | Sequence[Dataset]) -> list[Dataset]:
    experiments = list(data) if isinstance(data, Sequence) else [data]
    if not experiments or not all(isinstance(e, Dataset) for e in experiments):
        raise TypeError("Give a Dataset, or a list of them. `read_data` makes one from a file.")
    first, units = experiments[0], experiments[0].all_units
    for number, other in enumerate(experiments[1:], start=2):
        experiments[number - 1] = _ordered_like(first, other, f"Experiment {number}")
        units = merged_units(units, other.all_units, "an earlier one", f"experiment {number}")
        remedy = "Resample them to one `dt`."
        require_same_dt(f"Experiment {number}", other.dt, "the first", first.dt, remedy)
    _check_signals(experiments)
    return [experiment for experiment in experiments if len(experiment) > 1]


def _ordered_like(first: Dataset, other: Dataset, title: str) -> Dataset:
    if list(map(set, _names(other))) != list(map(set, _names(first))):
        raise ValueError(
            f"{title} has the signals {_names(other)}, but the first has {_names(first)}. "
            "Give all the same names."
        )
    groups = zip((other.u, other.d, other.y), _names(other), _names(first), strict=True)
    u, d, y = (values[:, [*map(own.index, wanted)]] for values, own, wanted in groups)
    return first.replace(u, y, d)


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
    _check_excitation(experiments)


def _check_excitation(experiments: list[Dataset]) -> None:
    """Each driver must move within an experiment, and in a way of its own."""
    first = experiments[0]
    names = first.inputs + first.disturbances + first.outputs
    tables = [np.hstack([e.u, e.d, bridged(e.y)]) for e in experiments]
    table = np.vstack(tables)
    table = table[complete(table)][:100_000]
    if len(table) < FEWEST_SAMPLES:
        raise ValueError(
            f"Too few rows have a value for every one of {list(names)}: {len(table)}. "
            "If they are logged at different rates, read the file with a longer `dt`."
        )
    if (
        max(np.diff(runs(complete(t[:, : -len(first.outputs)]))).max(initial=0) for t in tables)
        < FEWEST_IN_A_ROW
    ):
        raise ValueError(
            f"Too few samples in a row: {list(first.inputs + first.disturbances)} are never all "
            f"known for {FEWEST_IN_A_ROW}. Fill their gaps, or use a longer `dt`."
        )
    table = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-300)
    for i, name in enumerate(names[: -len(first.outputs)]):
        moves = [
            np.abs(np.diff(held(t[:-FEWEST_AFTER_MOVE, i]))) > 0
            for t in tables
            if len(t) > FEWEST_AFTER_MOVE
        ]
        if len(experiments) == 1 and not any(move.any() for move in moves):
            raise ValueError(
                f"{name!r} has no excitation: it moves only in the last few samples. "
                "Record its response for longer."
            )
        others = np.delete(table, i, axis=1)
        weights = np.linalg.lstsq(others, table[:, i])[0]
        if np.std(table[:, i] - others @ weights) < 1e-5:
            twins = [
                n
                for n, w in zip(np.delete(names, i).tolist(), weights, strict=True)
                if abs(w) > 1e-3
            ]
            raise ValueError(
                f"{name!r} has no excitation of its own: it follows {twins} exactly, so its effect "
                "cannot be told apart. Leave it out, or add an independent test signal to it."
            )
