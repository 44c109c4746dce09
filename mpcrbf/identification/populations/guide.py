"""The prior of every network: where the data say nothing, it is the simpler model.

A step test holds its inputs, so most windows are never visited. A network is free there, held-out
data cannot show it, and an optimiser looks for just such places. So the network is also fitted to
made-up records, whose inputs move as a controller's may. With calm inputs held at their means,

    target = simple(inputs) + trust * (network(calm inputs) - simple(calm inputs))

`trust` is 1 where the calm run stays among real windows: there the network knows better, and only
the effect of quick moves is taken from the simpler model. A target counts as firmly as that model
fits the real records, and not at all while it is among real windows itself.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.distance import cdist

from ...core.types import Array
from ...data.window import held
from ...estimation.forecasting import Track, filtered, free_run
from ...models.learned import LearnedDynamics
from ..records import Scaled, thinned
from .fit import Fit, Guide
from .segments import Segments

RECORDS, LEAD_IN, STEPS, STARTING_ROWS = 96, 60, 24, 2000
"""Each made-up record has real samples and then its own, both beyond the longest dead time."""
NEAR, NEIGHBOURS, COMPARED_WINDOWS = 0.5, 5, 1500
"""A window is among real ones if that many are nearer than usual, but for this many spreads."""
FIRMNESS = 1.3
"""The targets err less than the simpler model alone."""


@dataclass(frozen=True)
class MadeUp:
    """The simpler model's runs, in pairs: on quick inputs, and on calm ones."""

    records: list[Scaled]
    lead_in: int

    @classmethod
    def by(cls, simple: LearnedDynamics, real: list[Scaled], seed: int) -> "MadeUp":
        narx, rng = simple.narx, np.random.default_rng(seed)
        # The blocks alone: of a hybrid model, a network learns only the physics' error.
        system = replace(simple.system, equations=narx.equations, theta=narx.theta)
        y, v = map(np.vstack, zip(*thinned(real, STARTING_ROWS), strict=True))
        states = filtered(system, Track.of(y, v, narx.depth, lead=False)).states
        y, v = states[:, narx.newest_outputs], np.nan_to_num(held(v))
        low, high = v.min(axis=0)[: narx.inputs], v.max(axis=0)[: narx.inputs]
        lead_in, steps, records = narx.depth + LEAD_IN, narx.depth + STEPS, []
        for number in range(RECORDS):
            # An output's rare levels get as many as its usual ones.
            levels = y[:, number % narx.outputs]
            distances = np.abs(levels - rng.uniform(levels.min(), levels.max()))
            start = rng.choice(np.argsort(distances)[:10])
            rows = (start + np.arange(-lead_in, steps)).clip(0, len(v) - 1)
            moves = np.column_stack([_moves(steps, rng) for _ in low])
            for shares in (moves, moves.mean(axis=0)):
                drivers = v[rows]
                drivers[lead_in:, : narx.inputs] = low + (high - low) * shares
                run = free_run(system, states[start, : len(narx.slots)], drivers[lead_in:-1])
                records.append((np.vstack([y[rows[: lead_in + 1]], run]), drivers))
        return cls(records, lead_in)

    def guide(self, fit: Fit, errors: Array) -> Guide:
        """`errors` are the simpler model's on the real records."""
        (windows, readings), window = fit.segments.measured(), fit.segments.window
        whole = Segments.cut(self.records, window, len(self.records[0][0]))
        segments = whole.during(slice(max(self.lead_in + 1 - window.depth, 0), None))
        strangeness = _strangeness(segments.windows, windows)
        quick, calm = segments[::2], segments[1::2]
        calm_errors = fit.along(Guide(calm, np.ones(calm.y.shape))).innovations
        y = quick.y - (1 - strangeness[:, 1::2]) * calm_errors
        # Beyond the outputs' range, the simpler model knows no more than the network.
        inside = (y >= readings.min(axis=0)) & (y <= readings.max(axis=0))
        firmness = np.logical_and.accumulate(inside) * strangeness[:, ::2] * FIRMNESS / errors
        return Guide(replace(quick, y=y), firmness)


def _moves(steps: int, rng: np.random.Generator) -> Array:
    """In shares of an input's range: round and round a few levels, which are often its ends."""
    levels = rng.uniform(-0.3, 1.3, rng.choice([1, 2, 2, 2, 3, 4])).clip(0, 1)
    return np.resize(np.repeat(levels, rng.geometric(0.5, len(levels))), steps)


def _strangeness(windows: Array, real: Array) -> Array:
    """For each step of each segment, from 0 to 1: how far it has been from the real windows."""

    def distances(x: Array, others: Array) -> Array:
        nth = min(NEIGHBOURS, len(others)) - 1
        return np.partition(cdist(x, others, "chebyshev"), nth)[:, nth]

    real = real[:: 1 + len(real) // COMPARED_WINDOWS]
    near = np.median(distances(*np.array_split(real, 2))) + NEAR
    found = distances(np.concatenate(windows), real).reshape(*windows.shape[:2], 1)
    return np.asarray(np.maximum.accumulate(1 - near / np.maximum(found, near)))
