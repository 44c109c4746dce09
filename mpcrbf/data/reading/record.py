"""Signals as a file has them, before they are put on one grid."""

from dataclasses import dataclass

import numpy as np

from ...core.types import Array, Indices, Mask


@dataclass(frozen=True)
class Record:
    """Signals that share their rows. A value is NaN where none was logged, and infinite where it is
    marked as bad."""

    signals: list[int]
    """Their places among those that were asked for."""
    values: Array
    times: Array
    """With two columns while the order of day and month is open."""
    rows: Indices
    """The file's data rows."""

    def only(self, kept: Mask) -> "Record":
        return Record(self.signals, self.values[kept], self.times[kept], self.rows[kept])

    @property
    def good_values(self) -> Array:
        return np.where(np.isinf(self.values), np.nan, self.values)
