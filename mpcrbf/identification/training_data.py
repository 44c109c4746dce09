"""Records scaled for training: what the network learns, with or without `physics`."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.checks import require_same_dt
from ..core.scaling import SignalGroup
from ..core.system import System
from ..core.types import Array, Mask
from ..data.dataset import Dataset
from ..estimation.forecasting import Track, free_run
from ..models.equation_plant import EquationPlant
from ..models.hybrid import HybridDynamics, hybrid_drivers
from ..models.learned import LearnedDynamics
from ..models.plant_dynamics import PlantDynamics
from .records import Scaled, causal

SETTLED = 0.01
"""In spreads: runs of the physics from two starts this close have forgotten them."""


@dataclass(frozen=True)
class TrainingData:
    first: Dataset
    """The first experiment, for its units and sample time."""
    inputs: SignalGroup
    outputs: SignalGroup
    disturbances: SignalGroup
    measured: list[Scaled]
    """The experiments."""
    targets: SignalGroup
    drivers: SignalGroup
    records: list[Scaled]
    """What the network predicts, what drives it, and those signals in each experiment."""
    make_dynamics: Callable[..., LearnedDynamics] = LearnedDynamics

    @classmethod
    def of(cls, experiments: list[Dataset]) -> "TrainingData":
        first = experiments[0]
        u = SignalGroup.from_samples(first.inputs, np.vstack([e.u for e in experiments]))
        y = SignalGroup.from_samples(first.outputs, np.vstack([e.y for e in experiments]))
        d = SignalGroup.from_samples(first.disturbances, np.vstack([e.d for e in experiments]))
        measured = [(y.scale(e.y), np.hstack([u.scale(e.u), d.scale(e.d)])) for e in experiments]
        return cls(first, u, y, d, measured, y, SignalGroup.joined(u, d), measured)

    @classmethod
    def beside(cls, experiments: list[Dataset], plant: EquationPlant, lead: bool) -> "TrainingData":
        """The network learns the plant's error, with the plant's next output as one more driver."""
        plain, system = cls.of(experiments), _physics_for(experiments[0], plant)
        errors, drivers = [], []
        for data, (_, own) in zip(experiments, plain.measured, strict=True):
            response, unsettled = _response(system, data, lead)
            errors.append(np.where(unsettled[:, None], np.nan, data.y - response))
            following = response if lead else np.vstack([response[1:], response[-1:]])
            drivers.append(np.hstack([own, plain.outputs.scale(following)]))
        mismatch = SignalGroup.from_samples(plain.outputs.names, np.vstack(errors))
        return replace(
            plain,
            targets=mismatch,
            drivers=hybrid_drivers(plain.outputs, plain.drivers),
            records=list(zip(map(mismatch.scale, errors), drivers, strict=True)),
            make_dynamics=functools.partial(HybridDynamics, plant=plant, mismatch=mismatch),
        )

    @property
    def hybrid(self) -> bool:
        return self.targets is not self.outputs

    def causal(self, lead: bool) -> "TrainingData":
        return replace(
            self, measured=causal(self.measured, lead), records=causal(self.records, lead)
        )


def _physics_for(data: Dataset, plant: EquationPlant) -> System:
    if not isinstance(plant, EquationPlant):
        raise TypeError(f"`physics` must be a plant with equations, not {plant!r}.")
    system = PlantDynamics.of(plant).system
    own = system.inputs.names, system.outputs.names, system.disturbances.names
    if own != (given := (data.inputs, data.outputs, data.disturbances)):
        raise ValueError(
            f"`physics` has the inputs, outputs and disturbances {own}; the data have {given}. "
            "They must be the same."
        )
    require_same_dt("`physics`", plant.dt, "the data", data.dt, "Give the plant the data's `dt`.")
    return system


def _response(system: System, data: Dataset, lead: bool) -> tuple[Array, Mask]:
    """The plant's outputs along the record, and the first rows, where its unknown start shows."""
    drivers = Track.of(data.y, system.drivers.scale(np.hstack([data.u, data.d])), 1, lead).drivers
    starts = [system.rest(data.y[0], *system.split(v)) for v in (drivers[0], 0 * drivers[0])]
    run, other = (free_run(system, start, drivers) for start in starts)
    if not np.isfinite(run).all():
        raise ValueError("`physics` blows up under the recorded inputs. Check its parameters.")
    apart = np.flatnonzero(np.abs(run - other)[: len(run) // 4].max(axis=1) > SETTLED)
    return system.outputs.unscale(run), np.arange(len(run)) <= apart.max(initial=-1)
