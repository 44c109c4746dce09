"""A network's step responses, as means over its test, with the errors that its fit leaves."""

import numpy as np

from ...core.types import Array, Mask
from ..linear_algebra import root_of
from .fit import Fit
from .refinement import covariance_of

LONGEST_WAIT = 500
"""In samples, for a network to come to rest at the drivers' means."""
FARTHEST = 1e4
"""In spreads. A run stops there."""
UNSTABLE_STEP = 0.01
"""In spreads. A larger one would soon leave the data."""
TURN = 0.15
"""A gain changes sign if the steady output goes back by this share of the way that it goes on."""


class NetworkResponses:
    """Each driver in turn is stepped from its mean, a spread up and a spread down, and the runs
    are subtracted. Results are (steps, outputs, drivers)."""

    def __init__(self, fit: Fit, drivers: Array, steps: int, stable: bool) -> None:
        self._fit, self._steps = fit, steps
        self._wait = min(steps, LONGEST_WAIT) * stable + fit.segments.window.depth
        self._ends = np.array([np.nanmin(drivers, axis=0), np.nanmax(drivers, axis=0)])
        self._levels = self._ends.clip(-1, 1) * (1 if stable else UNSTABLE_STEP)

    @property
    def means(self) -> Array:
        return self._per_unit(self._outputs(self._levels))

    @property
    def stay_near_the_data(self) -> bool:
        return bool(np.abs(self._outputs(self._levels)).max() < self._fit.segments.reach)

    @property
    def errors(self) -> Array:
        slopes = self._runs(self._levels).sensitivities(slice(None))[-self._steps :]
        by_parameter = self._per_unit(-np.moveaxis(slopes, -1, 0))
        return np.tensordot(root_of(covariance_of(self._fit)), by_parameter, axes=(0, 0))

    @property
    def turns_back(self) -> Mask:
        levels = np.linspace(self._ends[0], self._ends[1], 5)
        rises = np.diff(self._outputs(levels)[-1].reshape(*levels.shape, -1), axis=0)
        up, down = rises.clip(min=0).sum(axis=0), -rises.clip(max=0).sum(axis=0)
        return np.asarray(np.minimum(up, down) > TURN * np.maximum(up, down)).T

    def _runs(self, levels: Array) -> Fit:
        """One for each entry of `levels`, which has a column for each driver."""
        stepped = np.append(np.zeros(self._wait), np.ones(self._steps + 1))
        tests: list[Array] = [np.outer(stepped, v) for row in levels for v in np.diag(row)]
        return self._fit.running(tests, FARTHEST)

    def _outputs(self, levels: Array) -> Array:
        return self._runs(levels).predictions[-self._steps :]

    def _per_unit(self, runs: Array) -> Array:
        """The last step is repeated, as where they end."""
        down, up = np.split(runs.mT, 2, axis=-1)
        responses = (up - down) / np.ptp(self._levels, axis=0).clip(1e-12)
        return np.concatenate([responses, responses[..., -1:, :, :]], axis=-3)
