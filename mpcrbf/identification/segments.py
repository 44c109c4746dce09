"""Records cut into stretches of equal length, so that a model can run along all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.types import Array, Indices, Mask
from ..data.window import Window, complete, held
from ..networks.basis import Basis

Scaled = tuple[Array, Array]
"""One experiment's standardised outputs and drivers."""


def runs(usable: Mask) -> Indices:
    """The start and end of each unbroken run of True, a row each."""
    return np.flatnonzero(np.diff(usable, prepend=False, append=False)).reshape(-1, 2)


def thinned(records: list[Scaled], rows: int, length: int = 1000) -> list[Scaled]:
    """At most about that many rows, in long stretches spread over all records."""
    total = sum(len(y) for y, _ in records)
    if total <= rows:
        return records
    starts = [(y, v, k) for y, v in records for k in range(0, len(y), length)]
    wanted = max(1, rows * len(starts) // total)
    picked = [starts[round(i)] for i in np.linspace(0, len(starts) - 1, wanted)]
    return [(y[k : k + length], v[k : k + length]) for y, v, k in picked]


@dataclass(frozen=True)
class Segments:
    """Each segment is `depth` outputs to start from, then `length` steps.

    `y` and `seen` are (segments, depth + length, outputs); `seen` is False for padding and for a
    missing output. `driven` holds the regressors that are not outputs, for each step.
    """

    window: Window
    y: Array
    seen: Mask
    driven: Array
    spans: Indices
    """Each segment's first and last step plus one, counted through all records."""
    reach: float
    """Runs stop at this size, so that one that diverges does not swamp the others."""

    @classmethod
    def cut(cls, records: Sequence[Scaled], window: Window, length: int) -> "Segments":
        depth = max(window.output_lags)
        pieces, spans, offset = [], [], 0
        for y, v in records:
            x = window.regressors(y, v)[:-1]
            whole = complete(x)
            driven = x[:, window.fed_back :]
            usable = complete(driven) & complete(v[:-1])
            for start, end in runs(usable):
                # A segment starts from a whole window, and then runs through missing outputs.
                starts = start + np.flatnonzero(whole[start:end])
                while len(starts) and (left := end - starts[0]) >= 2:
                    first, steps = starts[0], -(-left // -(-left // length))
                    rows = slice(first + 1 - depth, first + 1 + steps)
                    pieces.append((y[rows], driven[first : first + steps]))
                    spans.append((offset + first, offset + first + steps))
                    starts = starts[np.searchsorted(starts, first + steps) :]
            offset += len(y)
        longest = max((len(steps) for _, steps in pieces), default=1)
        outputs = np.full((len(pieces), depth + longest, len(window.output_lags)), np.nan)
        drivers = np.zeros((len(pieces), longest, window.size - window.fed_back))
        for i, (y, steps) in enumerate(pieces):
            outputs[i, : len(y)], drivers[i], drivers[i, : len(steps)] = y, steps[-1], steps
        seen = ~np.isnan(outputs)
        filled = np.nan_to_num(held(outputs.swapaxes(0, 1)).swapaxes(0, 1))
        reach = 1 + 1.5 * np.abs(filled).max(initial=0)
        at = np.array(spans, dtype=np.intp).reshape(-1, 2)
        return cls(window, np.ascontiguousarray(filled), seen, drivers, at, reach)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: slice | Indices | Mask) -> "Segments":
        parts = (self.y[which], self.seen[which], self.driven[which], self.spans[which])
        return Segments(self.window, *parts, self.reach)

    @property
    def length(self) -> int:
        return int(self.driven.shape[1])

    @property
    def depth(self) -> int:
        return int(self.y.shape[1]) - self.length

    @property
    def steps(self) -> int:
        return int(self.seen[:, self.depth :].any(axis=2).sum())

    @cached_property
    def feedback(self) -> Indices:
        """Where each output regressor stands among `depth` flattened rows of outputs."""
        outputs = self.y.shape[2]
        columns = self.window.columns()[: self.window.fed_back]
        return np.array([(self.depth - 1 - age) * outputs + i for i, age in columns])

    def continued(self, runs: Array) -> Array:
        """Starts for `runs` to go on: each segment's from the end of the one just before it."""
        starts = runs[:, : self.depth].copy()
        before = np.flatnonzero(self.spans[1:, 0] == self.spans[:-1, 1])
        ends = np.diff(self.spans[before]) + np.arange(self.depth)
        starts[before + 1] = runs[before[:, None], ends]
        return starts

    def regressors(self, y: Array) -> Array:
        """Along trajectories shaped like `self.y`: a row for each step of each segment."""
        at = self.feedback + y.shape[2] * np.arange(self.length)[:, None]
        fed = y.reshape(len(y), -1)[:, at]
        return np.dstack([fed, self.driven]).reshape(-1, self.window.size)

    def measured(self) -> tuple[Array, Array]:
        """The windows of measurements alone, and their targets."""
        x = self.regressors(np.where(self.seen, self.y, np.nan))
        rows = complete(x) & self.seen[:, self.depth :].all(axis=2).ravel()
        return x[rows], self.y[:, self.depth :].reshape(len(x), -1)[rows]

    def run(self, basis: Basis, weights: Array, starts: Array) -> Array:
        """Free runs from `starts`, shaped like `self.y`."""
        depth, outputs, fed = self.depth, self.y.shape[2], self.window.fed_back
        y = np.empty((depth + self.length, outputs, len(self)))
        y[:depth] = starts.transpose(1, 2, 0)
        flat = y.reshape(-1, len(self))
        x = np.empty((self.length, self.window.size, len(self)))
        x[:, fed:] = self.driven.transpose(1, 2, 0)
        predict, feedback, reach = basis.predictor(weights), self.feedback, self.reach
        for k, (row, window) in enumerate(zip(y[depth:], x, strict=True)):
            flat[k * outputs :].take(feedback, axis=0, out=window[:fed], mode="clip")
            np.maximum(predict(window), -reach, out=row)
            np.minimum(row, reach, out=row)
        return np.ascontiguousarray(y.transpose(2, 0, 1))
