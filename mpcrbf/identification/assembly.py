"""Building the dynamics around fitted blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.system import QUIETEST_SENSOR, Noise
from ..core.types import Array
from ..data.window import Window, held
from ..estimation.linearisation import disturbance_gain
from ..models.block import Block
from ..models.calibration import LEVELS, Calibration
from ..models.learned import LearnedDynamics
from ..models.narx import Narx
from ..networks.mixture import Mixture
from ..networks.novelty import Density
from .candidate import Candidate
from .populations.training import mixture_of
from .records import FOLDS, Scaled, bridged, fold_rows, reading_intervals
from .training_data import TrainingData

NOVELTY_BLUR = 0.05
"""Step tests hold inputs still, so without this a controller's small moves would all be novel."""
MOST_POPULATIONS, ROWS_PER_REGRESSOR = 8, 10
"""Of the mixture, and of each of its populations."""
MOST_ENTRIES = 6000
"""Of all the covariances. A controller goes through them at every step."""
FLOOR = 1e-5
"""The least variance of a population."""
REPEATING = 0.9
"""A sensor with fewer different readings than this share of all of them repeats itself."""


@dataclass(frozen=True)
class TrainingRegion:
    """Where the data lie, in terms of one window."""

    mixture: Mixture
    density: Density
    low: Array
    high: Array

    @classmethod
    def of(cls, records: list[Scaled], window: Window, seed: int) -> "TrainingRegion":
        # As in the fits, a driver's first value is taken to have held before its record.
        pad = ((window.depth - 1, 0), (0, 0))
        pairs = [
            (np.pad(bridged(y), pad, "edge"), np.pad(held(v), pad, "edge")) for y, v in records
        ]
        x, targets = map(np.vstack, zip(*(window.rows(*pair) for pair in pairs), strict=True))
        if len(x) <= window.size + 2:
            raise ValueError(
                "Too few samples in a row. Give a longer record, or one with fewer gaps."
            )
        most = min(len(x) // (ROWS_PER_REGRESSOR * window.size), MOST_ENTRIES // window.size**2)
        populations = int(np.clip(most, 1, MOST_POPULATIONS))
        mixture = mixture_of(x, targets, populations, seed, FLOOR)
        regressors, unseen = np.arange(window.size), []
        # A mixture hugs a short record, so how rare a window is has to be judged on others.
        for fold in range(FOLDS):
            rows = fold_rows(len(x), fold)
            rest_x, rest_targets = np.delete(x, rows, axis=0), np.delete(targets, rows, axis=0)
            rest = mixture_of(rest_x, rest_targets, populations, seed, FLOOR)
            unseen.append(rest.marginal(regressors, NOVELTY_BLUR).peak_log_density(x[rows]))
        density = Density.calibrated(
            mixture.marginal(regressors, NOVELTY_BLUR), np.concatenate(unseen)
        )
        return cls(mixture, density, x.min(axis=0), x.max(axis=0))


@dataclass(frozen=True)
class Assembler:
    data: TrainingData
    stable: bool
    seed: int
    regions: dict[Window, TrainingRegion] = field(default_factory=dict)

    def __call__(self, candidates: Sequence[Candidate]) -> LearnedDynamics:
        """They cover each output once. Its intervals are not calibrated yet."""
        data, blocks = self.data, tuple(candidate.block for candidate in candidates)
        window = _summary_window(blocks, len(data.outputs), len(data.drivers))
        outputs = len(data.outputs)
        if window not in self.regions:
            self.regions[window] = TrainingRegion.of(data.records, window, self.seed)
        known = self.regions[window]
        dynamics = data.make_dynamics(
            narx=Narx(
                blocks,
                len(data.inputs),
                window,
                known.low,
                known.high,
                known.density,
                np.zeros(outputs),
            ),
            mixture=known.mixture,
            noise=self._noise(candidates),
            calibration=Calibration(np.ones((1, len(LEVELS), outputs))),
            inputs=data.inputs,
            outputs=data.outputs,
            disturbances=data.disturbances,
            dt=data.first.dt,
            stable=self.stable,
        )
        system = dynamics.system
        y, u, d = (np.zeros(len(g)) for g in (system.outputs, system.inputs, system.disturbances))
        gain = disturbance_gain(system.equations, system.theta, system.rest(y, u, d), u, d)
        return replace(dynamics, noise=replace(dynamics.noise, gain=gain))

    def _noise(self, candidates: Sequence[Candidate]) -> Noise:
        data = self.data
        by_output = {i: own for c in candidates for i, own in zip(c.outputs, c.noise, strict=True)}
        fitted = np.array([by_output[i] for i in range(len(by_output))]).T
        sensor, process, drift, load_pole, colour, colour_pole = fitted
        size = (data.targets.spread / data.outputs.spread) ** 2
        resolution = resolution_of(data.measured)
        # Rounding errs by this much, although a reading that stays on one level hides it.
        least_sensor = np.maximum(resolution**2 / 12 - size * colour, QUIETEST_SENSOR)
        return Noise(
            sensor=np.maximum(size * sensor, least_sensor),
            process=size * process,
            drift=size * drift,
            load_pole=load_pole,
            resolution=resolution,
            gain=np.ones(len(sensor)),
            colour=size * colour,
            colour_pole=colour_pole,
            interval=reading_intervals(data.measured),
        )


def _summary_window(blocks: Sequence[Block], outputs: int, drivers: int) -> Window:
    """A network's own, if it is the whole model; else each signal's newest values that count."""
    if len(blocks) == 1 and len(blocks[0].basis) > 1 and len(blocks[0].drivers) == drivers:
        return blocks[0].window
    output_lags = [1] * outputs
    reads: list[list[tuple[int, int]]] = [[] for _ in range(drivers)]
    for block in blocks:
        window = block.window
        for output, lags in zip(block.outputs, window.output_lags, strict=True):
            output_lags[output] = max(lags, 1)
        for driver, delay, lags in zip(
            block.drivers, window.delays, window.driver_lags, strict=True
        ):
            reads[driver].append((delay, max(lags, 1)))
    soonest = min((read for own in reads for read in own), default=(0, 1))
    delays, driver_lags = zip(*(min(own, default=(soonest[0], 1)) for own in reads), strict=True)
    return Window(tuple(output_lags), driver_lags, delays)


def resolution_of(records: Sequence[Scaled]) -> Array:
    """The smallest change of a sensor whose readings repeat. One that rounds has few levels. One
    that reports by exception has any number, but stays on each until it is a band away."""
    result = []
    for output in range(records[0][0].shape[1]):
        known = [y[~np.isnan(y[:, output]), output].round(9) for y, _ in records]
        levels = np.unique(np.concatenate(known))
        changes = np.abs(np.concatenate([np.diff(readings) for readings in known]))
        repeats = len(levels) < REPEATING * len(changes)
        steps = changes[changes > 0]
        result.append(steps.min() if repeats and len(steps) else 0.0)
    return np.array(result)
