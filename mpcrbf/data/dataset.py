"""A regularly sampled record of a plant."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from ..core.checks import number, require_distinct
from ..core.labels import column_labels, floats, places_of, require_same_rows, share_a_name
from ..core.types import Array
from .window import Counts, Window

if TYPE_CHECKING:
    import pandas as pd


class Dataset:
    """Inputs `u`, outputs `y` and measured disturbances `d`, each of shape (samples, signals).

    y[k] is measured, then u[k] is applied until k + 1. NaN or a mask marks a missing value. pandas
    labels name the signals, or are matched to the names given. `notes` is the account of what
    reading a file changed. Slicing gives a part of the record: `data[:3000]`.
    """

    def __init__(
        self,
        u: ArrayLike,
        y: ArrayLike,
        dt: float = 1.0,
        inputs: Sequence[str] | None = None,
        outputs: Sequence[str] | None = None,
        *,
        d: ArrayLike | None = None,
        disturbances: Sequence[str] | None = None,
        units: Mapping[str, str] | None = None,
        time_unit: str = "",
        notes: Sequence[str] = (),
    ) -> None:
        require_same_rows(u, y, d)
        self.u, self.inputs = _columns(u, inputs, "u")
        self.y, self.outputs = _columns(y, outputs, "y")
        self.d, self.disturbances = _columns(
            np.empty((len(self.y), 0)) if d is None else d, disturbances, "d"
        )
        if not self.inputs or not self.outputs:
            raise ValueError("A Dataset needs at least one input and one output.")
        for name, values in (("u", self.u), ("d", self.d)):
            if len(values) != len(self.y):
                raise ValueError(
                    f"{name} has {len(values)} rows and y has {len(self.y)}. "
                    "Give both as (samples, signals), with a row for each sample."
                )
        require_distinct(self.outputs + self.inputs + self.disturbances)
        self.dt = number(dt, "dt", above=0)
        self.units = dict(units or {})
        self.time_unit = time_unit
        self.notes = tuple(notes)

    def __deepcopy__(self, memo: object) -> "Dataset":
        return self

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice) -> "Dataset":
        if not isinstance(rows, slice) or rows.step not in (None, 1):
            raise TypeError("Take consecutive rows of a Dataset, as in data[100:200].")
        return self.replace(self.u[rows], self.y[rows], self.d[rows])

    def replace(self, u: Array, y: Array, d: Array) -> "Dataset":
        """Other samples of the same signals."""
        return Dataset(
            u,
            y,
            self.dt,
            self.inputs,
            self.outputs,
            d=d,
            disturbances=self.disturbances,
            units=self.units,
            time_unit=self.time_unit,
            notes=self.notes,
        )

    @property
    def all_units(self) -> dict[str, str]:
        """Of its own signals, and of time."""
        names = self.inputs + self.outputs + self.disturbances
        return {"Time": self.time_unit} | {name: self.units.get(name, "") for name in names}

    def windows(self, lags: Counts, delays: Counts = 0) -> tuple[Array, Array]:
        """ARMA regressors and their targets y[k+1], leaving out any that touch a missing value.

        A row holds each output from y[k] back, then each input and disturbance from u[k - delay]
        back. `lags` and `delays` are one number, or a mapping from signal names.
        """
        window = Window.named(self.outputs, self.inputs + self.disturbances, lags, delays)
        return window.rows(self.y, np.hstack([self.u, self.d]))

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(
            np.hstack([self.u, self.d, self.y]),
            index=pd.Index(np.arange(len(self)) * self.dt, name="time"),
            columns=[*self.inputs, *self.disturbances, *self.outputs],
        )

    def __repr__(self) -> str:
        drivers = ", ".join(self.inputs + self.disturbances)
        step = f"{self.dt:g} {self.time_unit}".strip()
        summary = f"Dataset: {len(self):,} samples every {step}; {drivers} -> "
        return "\n  ".join([summary + ", ".join(self.outputs), *self.notes])


def _columns(
    values: ArrayLike, names: Sequence[str] | None, symbol: str
) -> tuple[Array, tuple[str, ...]]:
    names = (names,) if isinstance(names, str) else names
    labels = column_labels(values)
    if names is None:
        names = labels
    elif labels and len(labels) > 1 and share_a_name(names := [*map(str, names)], labels):
        remedy = "Give the labels as they are, or pass an array."
        values = cast("pd.DataFrame", values).iloc[:, places_of(names, labels, symbol, remedy)]
    try:
        array = floats(values)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{symbol} must hold numbers, with NaN for a gap: {error}") from None
    array = array[:, None] if array.ndim == 1 else array
    if array.ndim != 2:
        raise ValueError(f"{symbol} must have shape (samples, signals), not {array.shape}.")
    width = array.shape[1]
    if names is None:
        names = [symbol] if width == 1 else [f"{symbol}{i + 1}" for i in range(width)]
    names = tuple(map(str, names))
    if len(names) != width:
        raise ValueError(f"{symbol} has {width} columns but {len(names)} names: {list(names)}.")
    if np.isinf(array).any():
        row, column = np.argwhere(np.isinf(array))[0]
        raise ValueError(f"{names[column]!r} is infinite in row {row}. Mark a bad value with NaN.")
    array.flags.writeable = False
    return array, names
