"""Experiments on a plant that give data to learn from."""

from collections.abc import Mapping

import numpy as np

from ..core.plant import Plant, PlantError
from ..core.signals import count, interval, names_of, position
from ..core.types import Array, Limit
from ..data.dataset import Dataset
from .waveforms import KINDS, Hold

MOST_SAMPLES = 50_000_000


def excite(
    plant: Plant,
    samples: int = 3000,
    *,
    kind: str = "steps",
    hold: Hold | None = None,
    limits: Mapping[str, Limit] | None = None,
    seed: int = 0,
) -> Dataset:
    """Drive each input with a test signal of `kind` "steps", "prbs" or "multisine".

    `hold` is the shortest and longest hold in samples. `limits` sets the range of an input or a
    measured disturbance; by default it is the plant's.
    """
    samples = count(samples, "samples", 2, MOST_SAMPLES)
    position(kind, list(KINDS), "kind of excitation")
    shortest, longest = hold or plant.hold
    hold = (count(shortest, "The shortest hold"), count(longest, "The longest hold", shortest))
    rng = np.random.default_rng(seed)
    known = [position(name, names_of(plant.parameters)) for name in plant.measured]
    drivers = np.column_stack(
        [
            low + (high - low) * KINDS[kind](samples, hold, rng)
            for low, high in _ranges(plant, known, limits or {})
        ]
    )
    u, d = np.hsplit(drivers, [len(plant.inputs)])
    noise = rng.normal(size=(samples, len(plant.outputs))) * [s.noise for s in plant.outputs]
    return Dataset(
        u,
        _response(plant, u, d, known) + noise,
        plant.dt,
        names_of(plant.inputs),
        names_of(plant.outputs),
        d=d,
        disturbances=plant.measured,
        units=plant.units,
        time_unit=plant.time_unit,
    )


def _ranges(
    plant: Plant, known: list[int], limits: Mapping[str, Limit]
) -> list[tuple[float, float]]:
    signals = [*plant.inputs, *(plant.parameters[i] for i in known)]
    for name in limits:
        position(name, names_of(signals), "input or measured disturbance")
    ranges = []
    for signal in signals:
        chosen = interval(limits.get(signal.name, signal.limits), signal.name)
        low, high = np.where(np.isfinite(chosen), chosen, signal.limits)
        if not np.isfinite(high - low):
            raise ValueError(
                f"{signal.name!r} has no range to excite. Give its (low, high) in `limits`."
            )
        ranges.append((low, high))
    return ranges


def _response(plant: Plant, u: Array, d: Array, known: list[int]) -> Array:
    y, p = np.empty((len(u), len(plant.outputs))), plant.nominal_parameters
    step = plant.stepper()
    x, y[0] = plant.start()
    for k in range(len(u) - 1):
        if known:
            p[known] = d[k]
        try:
            x, y[k + 1] = step(x, u[k], p)
        except PlantError:
            y[k + 1 :] = np.nan
            break
    if not (finite := np.isfinite(y).all(axis=1)).all():
        raise PlantError(
            f"{type(plant).__name__} blew up at sample {finite.argmin()} of the excitation. "
            "Narrow `limits`, or excite it under feedback with `controller`."
        )
    return y
