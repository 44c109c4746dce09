"""Test signals, each between 0 and 1."""

from collections.abc import Callable

import numpy as np

from ..core.types import Array

Hold = tuple[int, int]
QUICK_HOLD, QUICK_SHARE, QUICK_BURST = (1, 4), 0.1, 12
"""Quick moves: their holds, their share of a test, and how many samples they last at a time."""


def steps(samples: int, hold: Hold, rng: np.random.Generator) -> Array:
    """Random levels with log-uniform holds: short ones show the dynamics, long ones the gain."""
    most = samples // hold[0] + 1
    lengths = np.exp(rng.uniform(np.log(hold[0]), np.log(hold[1] + 1), most)).astype(int)
    # Some levels sit on the limits, as a controller's moves will.
    levels = np.clip(rng.uniform(-0.05, 1.05, most), 0, 1)
    return np.repeat(levels, np.maximum(lengths, hold[0]))[:samples]


def with_quick_moves(signal: Array, rng: np.random.Generator) -> Array:
    """Some of its steps begin with a burst of quick ones, as a controller's moves do."""
    starts = np.flatnonzero(np.diff(signal)) + 1
    bursts = min(int(QUICK_SHARE * len(signal) / QUICK_BURST), len(starts) // 4)
    rows = np.add.outer(rng.choice(starts, bursts, replace=False), np.arange(QUICK_BURST))
    return np.where(
        np.isin(np.arange(len(signal)), rows), steps(len(signal), QUICK_HOLD, rng), signal
    )


def prbs(samples: int, hold: Hold, rng: np.random.Generator) -> Array:
    """A maximum-length binary sequence, clocked at the shortest hold."""
    from scipy.signal import max_len_seq

    ticks = samples // hold[0] + 1
    order = max(5, ticks.bit_length())
    state = rng.integers(0, 2, order)
    state[rng.integers(order)] = 1
    return np.repeat(max_len_seq(order, state, ticks)[0], hold[0])[:samples].astype(float)


def multisine(samples: int, hold: Hold, rng: np.random.Generator) -> Array:
    """Sines of random phase, with periods from twice the shortest hold to four of the longest."""
    periods = np.geomspace(2 * hold[0], 4 * hold[1], 24) * rng.uniform(1, 1.1, 24)
    time = np.arange(samples)
    total = np.zeros(samples)
    for period in periods:
        total += period**0.25 * np.sin(2 * np.pi * (time / period + rng.random()))
    result: Array = (total - total.min()) / (np.ptp(total) or 1.0)
    return result


KINDS: dict[str, Callable[[int, Hold, np.random.Generator], Array]] = {
    "steps": steps,
    "prbs": prbs,
    "multisine": multisine,
}
