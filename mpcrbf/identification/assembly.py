"""Building the dynamics around a trained network."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..core.system import Noise, System
from ..core.types import Array
from ..estimation.forecasting import Track
from ..estimation.linearisation import disturbance_gain
from ..models.calibration import LEVELS, Calibration
from ..models.learned import LearnedDynamics
from ..models.narx import Narx
from ..networks.novelty import Density
from .noise_fit import fitted_noise
from .segments import Scaled, thinned
from .training import Candidate, Design, Trainer
from .training_data import TrainingData

NOVELTY_BLUR = 0.05
"""Step tests hold inputs still, so without this a controller's small moves would all be novel."""
NOISE_ROWS = 2000


def assembled(
    data: TrainingData, trainer: Trainer, best: Candidate, noise: Noise | None = None
) -> LearnedDynamics:
    """Its intervals are not calibrated yet. Without `noise`, that is fitted too."""
    design, fit, outputs = best.design, best.fit, len(data.outputs)
    x, targets = fit.segments.measured()
    backbone = trainer.train(replace(design, populations=1), 0).fit.weights[1:]
    populations = int(np.clip(len(x) // (10 * x.shape[1]), 1, 8))
    mixture = trainer.mixture(replace(design, populations=populations), x, targets, floor=1e-5)
    density = Density.calibrated(mixture.marginal(np.arange(x.shape[1]), NOVELTY_BLUR), x)
    box, none = (x.min(axis=0), x.max(axis=0)), np.zeros(outputs)
    narx = Narx(
        design.window, len(data.inputs), fit.basis, fit.weights, backbone, *box, density, none
    )
    sensor = fit.sensor_variance * (data.targets.spread / data.outputs.spread) ** 2
    dynamics = data.make_dynamics(
        narx=narx,
        mixture=mixture,
        noise=noise or Noise(sensor, none, none, _resolution(data.measured), np.ones(outputs)),
        calibration=Calibration(np.ones((1, len(LEVELS), outputs))),
        inputs=data.inputs,
        outputs=data.outputs,
        disturbances=data.disturbances,
        dt=data.first.dt,
        stable=trainer.stable,
    )
    return dynamics if noise else replace(dynamics, noise=_noise(dynamics.system, data, design))


def _noise(system: System, data: TrainingData, design: Design) -> Noise:
    y, u, d = (np.zeros(len(g)) for g in (system.outputs, system.inputs, system.disturbances))
    gain = disturbance_gain(system.equations, system.theta, system.rest(y, u, d), u, d)
    records = thinned(data.measured, NOISE_ROWS)
    tracks = [Track.of(*record, design.window.depth, design.lead) for record in records]
    return fitted_noise(replace(system, noise=replace(system.noise, gain=gain)), tracks)


def _resolution(records: Sequence[Scaled]) -> Array:
    """The smallest gap between readings, where readings repeat as a quantised sensor's do."""
    result = []
    for readings in np.vstack([y for y, _ in records]).T:
        levels = np.unique(readings[~np.isnan(readings)].round(9))
        result.append(np.diff(levels).min() if 1 < len(levels) < len(readings) / 2 else 0.0)
    return np.array(result)
