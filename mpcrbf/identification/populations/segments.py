"""Records cut into stretches of equal length, so that a model can run along all at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ...core.types import Array, Indices, Mask
from ...data.window import Window, complete, held
from ..records import Scaled, bridged, runs


@dataclass(frozen=True)
class Segments:
    """Arrays are (steps, segments, ...)."""

    window: Window
    windows: Array
    """Each step's regressors, as measured. Missing outputs are filled in."""
    y: Array
    """The outputs that follow each step."""
    seen: Mask
    """False for padding, and for a missing output."""
    whole: Mask
    """Whether a step's regressors and outputs were all measured, or lie close between readings."""

    @classmethod
    def cut(cls, records: Sequence[Scaled], window: Window, length: int) -> "Segments":
        """Each starts from a whole window. None spans two records, or a gap in a driver."""
        pieces = []
        for y, v in records:
            x, following = window.regressors(filled := bridged(y), v)[:-1], filled[1:]
            usable, whole = complete(x[:, window.fed_back :]) & complete(v[:-1]), complete(x)
            for start, end in runs(usable):
                count = -(-(end - start) // length)
                for first, last in pairwise(np.linspace(start, end, count + 1).astype(int)):
                    rows = slice(first + whole[first:last].argmax(), last)
                    if whole[rows].any() and rows.stop - rows.start > 1:
                        pieces.append(
                            (
                                x[rows],
                                y[1:][rows],
                                whole[rows] & complete(following[rows]),
                                following[rows],
                            )
                        )
        steps = max((len(piece[0]) for piece in pieces), default=1)
        outputs = len(window.output_lags)
        windows = np.zeros((steps, len(pieces), window.size))
        targets = np.zeros((*windows.shape[:2], outputs))
        seen, whole = np.zeros((2, *windows.shape[:2], outputs), dtype=bool)
        for i, (x, y, measured, following) in enumerate(pieces):
            windows[:, i], windows[: len(x), i] = held(x)[-1], held(x)
            targets[: len(x), i], seen[: len(x), i] = np.nan_to_num(following), ~np.isnan(y)
            whole[: len(x), i] = measured[:, None]
        return cls(window, windows, targets, seen, whole[..., 0])

    def __len__(self) -> int:
        return int(self.y.shape[1])

    def __getitem__(self, which: slice) -> "Segments":
        parts = self.windows[:, which], self.y[:, which], self.seen[:, which], self.whole[:, which]
        return Segments(self.window, *parts)

    def during(self, steps: slice) -> "Segments":
        parts = self.windows[steps], self.y[steps], self.seen[steps], self.whole[steps]
        return Segments(self.window, *parts)

    @property
    def steps(self) -> int:
        return len(self.y)

    @property
    def outputs(self) -> int:
        return int(self.y.shape[2])

    @property
    def states(self) -> int:
        """Of the observer: the outputs now, those before them and so on, and then the loads."""
        return (max(self.window.output_lags) + 1) * self.outputs

    @cached_property
    def feedback(self) -> Indices:
        """Where each output regressor stands in that state."""
        layout = self.window.layout()[: self.window.fed_back]
        return np.array([age * self.outputs + output for output, age, _ in layout])

    @cached_property
    def counts(self) -> Array:
        """Of each output's readings."""
        return np.asarray(np.maximum(self.seen.sum(axis=(0, 1)), 1))

    @cached_property
    def reach(self) -> float:
        """Predictions stop at this size, so that a run that diverges cannot swamp the others."""
        return 1 + 1.5 * float(np.abs(self.y).max(initial=0))

    def measured(self) -> tuple[Array, Array]:
        """The whole windows, and their targets."""
        return self.windows[self.whole], self.y[self.whole]
