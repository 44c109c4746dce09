"""Experiments on a plant that give data to learn from."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.checks import count, interval, number, position
from ..core.controller import Controller
from ..core.plant import Plant, PlantError
from ..core.signals import names_of
from ..core.types import Array, Limit
from ..data.dataset import Dataset
from .conditions import Conditions
from .loop import close_loop
from .waveforms import KINDS, QUICK_HOLD, Hold, steps, with_quick_moves

MOST_SAMPLES = 50_000_000


def excite(
    plant: Plant,
    samples: int = 3000,
    *,
    kind: str = "steps",
    hold: Hold | None = None,
    limits: Mapping[str, Limit] | None = None,
    controller: Controller | None = None,
    dither: float = 0.1,
    seed: int = 0,
) -> Dataset:
    """Drive each input with a test signal of `kind` "steps", "prbs" or "multisine".

    `hold` is the shortest and longest hold in samples. Without it, steps take the plant's own, and
    up to a tenth of the test is quick moves. `limits` sets the range of an input or a measured
    disturbance; by default it is the plant's safe one. With a `controller`, the test signal is the
    setpoint of each output in `limits`, and `dither` times each input's range is the size of a
    random signal added to its moves, of which it is told through `applied`.
    """
    samples = count(samples, "samples", 2, MOST_SAMPLES)
    position(kind, list(KINDS), "kind of excitation")
    quick = hold is None and kind == "steps" and controller is None
    shortest, longest = hold or plant.hold
    hold = (count(shortest, "The shortest hold"), count(longest, "The longest hold", shortest))
    rng = np.random.default_rng(count(seed, "seed", least=0))
    limits = dict(limits or {})
    plant, outputs = plant.seeded(seed), names_of(plant.outputs)
    targets = {name: limits.pop(name) for name in outputs if controller and name in limits}
    known = plant.measured_positions
    ranges = _ranges(plant, known, limits)

    def signal(low: float, high: float, quick: bool = False) -> Array:
        shares = KINDS[kind](samples, hold, rng)
        return low + (high - low) * (with_quick_moves(shares, rng) if quick else shares)

    drivers = [signal(*pair, quick and i < len(plant.inputs)) for i, pair in enumerate(ranges)]
    u, d = np.hsplit(np.column_stack(drivers), [len(plant.inputs)])
    noise = rng.normal(size=(samples, len(outputs))) * [s.noise for s in plant.outputs]
    if controller is None:
        y = _response(plant, u, d, known)
    else:
        if not targets or not np.isfinite([interval(r, n) for n, r in targets.items()]).all():
            raise ValueError(
                f"Give `limits` a (low, high) for the setpoint of one of {list(outputs)}."
            )
        setpoints = np.full(noise.shape, np.nan)
        for name, limit in targets.items():
            setpoints[:, outputs.index(name)] = signal(*interval(limit, name))
        parameters = np.tile(plant.nominal_parameters, (samples, 1))
        parameters[:, known] = d
        sizes = number(dither, "dither", least=0) * np.ptp(ranges[: u.shape[1]], axis=1)
        added = np.column_stack([size * (steps(samples, QUICK_HOLD, rng) - 0.5) for size in sizes])
        if getattr(controller, "keeps_applied", False):
            added = np.diff(added, axis=0, prepend=0)
        run = close_loop(
            plant, copy.deepcopy(controller), Conditions(setpoints, parameters, noise, dither=added)
        )
        if run.failure:
            raise PlantError(f"{run.failure} Narrow the setpoints' range, or lower `dither`.")
        u, y = run.u, run.y
    names: dict[str, Any] = {
        "inputs": names_of(plant.inputs),
        "outputs": outputs,
        "disturbances": plant.measured,
    }
    return Dataset(
        u, y + noise, plant.dt, d=d, units=plant.units, time_unit=plant.time_unit, **names
    )


def _ranges(
    plant: Plant, known: list[int], limits: Mapping[str, Limit]
) -> list[tuple[float, float]]:
    signals = [*plant.inputs, *(plant.parameters[i] for i in known)]
    for name in limits:
        position(name, names_of(signals), "input or measured disturbance")
    ranges = []
    for signal in signals:
        safe = dict(plant.safe_ranges).get(signal.name, signal.limits)
        chosen = interval(limits.get(signal.name, safe), signal.name)
        low, high = np.where(np.isfinite(chosen), chosen, safe)
        if not np.isfinite(high - low):
            raise ValueError(
                f"{signal.name!r} has no range to excite. Give its (low, high) in `limits`."
            )
        ranges.append((low, high))
    return ranges


def _response(plant: Plant, u: Array, d: Array, known: list[int]) -> Array:
    y = np.empty((len(u), len(plant.outputs)))
    p = plant.nominal_parameters
    step, cause = plant.stepper(), "an output blew up"
    x, y[0] = plant.start()
    for k in range(len(u) - 1):
        if known:
            p[known] = d[k]
        try:
            x, y[k + 1] = step(x, u[k], p)
        except PlantError as error:
            y[k + 1 :], cause = np.nan, str(error)
            break
    if not (finite := np.isfinite(y).all(axis=1)).all():
        raise PlantError(
            f"The plant failed at sample {finite.argmin()} of the excitation: {cause}. Narrow "
            "`limits`, excite it under feedback with `controller`, or make several shorter tests."
        )
    return y
