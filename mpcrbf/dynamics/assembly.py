"""Standardising records for training, and building a `Model` around the trained network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.equation_plant import EquationPlant
from ..core.system import Group, Noise, disturbance_gain
from ..core.types import Array
from ..data.dataset import Dataset
from ..data.window import Window
from ..networks.network import Scaling
from ..networks.novelty import Density
from .forecasting import Track, fitted_noise
from .model import Model
from .physics import Physics
from .recurrence import Recurrence
from .segments import Scaled, sampled
from .training import Candidate, Trainer

NOVELTY_BLUR = 0.05
"""Step tests hold inputs still, so without this a controller's small moves would all be novel."""
NOISE_ROWS = 2000


@dataclass(frozen=True)
class Material:
    """`measured` is the standardised experiments, and `records` what the network learns from."""

    like: Dataset
    u: Group
    y: Group
    d: Group
    physics: Physics | None
    measured: list[Scaled]
    records: list[Scaled]

    @classmethod
    def of(cls, experiments: list[Dataset], plant: EquationPlant | None, lead: bool) -> "Material":
        first = experiments[0]
        u = Group.of(first.inputs, np.vstack([e.u for e in experiments]))
        y = Group.of(first.outputs, np.vstack([e.y for e in experiments]))
        d = Group.of(first.disturbances, np.vstack([e.d for e in experiments]))
        measured = [(y.scale(e.y), np.hstack([u.scale(e.u), d.scale(e.d)])) for e in experiments]
        if plant is None:
            return cls(first, u, y, d, None, measured, measured)
        physics, errors, known = Physics.separate(plant, experiments, lead)
        records = [
            (physics.mismatch.scale(e), np.hstack([drivers, y.scale(extra)]))
            for e, extra, (_, drivers) in zip(errors, known, measured, strict=True)
        ]
        return cls(first, u, y, d, physics, measured, records)

    @property
    def drivers(self) -> tuple[str, ...]:
        added = tuple(f"next {name} by physics" for name in self.y.names) if self.physics else ()
        return self.u.names + self.d.names + added

    def scaling(self, window: Window) -> Scaling:
        groups = self.physics.mismatch if self.physics else self.y, self.u, self.d, self.y
        signals = np.hstack([[group.centre, group.spread] for group in groups])
        return Scaling(*signals[:, window.signals()])


def assembled(
    material: Material, trainer: Trainer, best: Candidate, like: Model | None = None
) -> Model:
    """A model `like` another takes its noise, instead of fitting its own."""
    design, fit, first = best.design, best.fit, material.like
    u, y, d = material.u, material.y, material.d
    x, targets = fit.segments.measured()
    backbone = trainer.train(replace(design, populations=1), 0).fit.weights[1:]
    populations = int(np.clip(len(x) // (10 * x.shape[1]), 1, 8))
    mixture = trainer.mixture(replace(design, populations=populations), x, targets, floor=1e-5)
    density = Density.calibrated(mixture.marginal(np.arange(x.shape[1]), NOVELTY_BLUR), x)
    box = x.min(axis=0), x.max(axis=0)
    core = Recurrence(
        design.window, len(u), fit.basis, fit.weights, backbone, *box, density, np.zeros(len(y))
    )
    if like:
        return replace(like, recurrence=core, mixture=mixture)
    learned = material.physics.mismatch if material.physics else y
    white = fit.sensor_variance * (learned.spread / y.spread) ** 2
    noise = Noise(white, 0 * white, 0 * white, _resolution(material.measured), 1 + 0 * white)
    about = first.dt, first.time_unit, first.units, design.lead, material.physics
    model = Model(core, mixture, noise, u, y, d, *about)
    return replace(model, noise=_noise(model, material))


def _noise(model: Model, material: Material) -> Noise:
    system, origin = model.system, [np.zeros(len(g)) for g in (model.y, model.u, model.d)]
    gain = disturbance_gain(system.equations, system.theta, system.rest(*origin), *origin[1:])
    records = sampled(material.measured, NOISE_ROWS)
    tracks = [Track.of(*record, model.window.depth, model.lead) for record in records]
    return fitted_noise(replace(system, noise=replace(model.noise, gain=gain)), tracks)


def _resolution(records: Sequence[Scaled]) -> Array:
    """The smallest gap between readings, where readings repeat as a quantised sensor's do."""
    result = []
    for readings in np.vstack([y for y, _ in records]).T:
        levels = np.unique(readings[~np.isnan(readings)].round(9))
        result.append(np.diff(levels).min() if 1 < len(levels) < len(readings) / 2 else 0.0)
    return np.array(result)
