"""An effect of chattering inputs that the data do not show.

A step test holds its inputs, so a network is free to claim that inputs which alternate at every
sample move the outputs far. MPC would find that, and throw the valves from end to end to reach what
held inputs reach only slowly. With one output there is no such direction, and nothing to gain.
"""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from ...core.types import Array
from ..records import Scaled
from .fit import Fit
from .steady_gain import SETTLING_STEPS
from .training import SEGMENT

FALSE_SHIFT = 0.5
"""In spreads. Less may be the plant's own, through a nonlinearity between its lags."""
LARGE_MOVE, OFTEN = 0.5, 0.01
"""In spreads, and as a share of the samples."""
SMALL = 1e-3
"""Of a swing. The response to it is the linear part of the ripple."""


def chatter_records(fit: Fit, records: list[Scaled]) -> list[Scaled]:
    """Made-up records of a calm response to chatter, if the network's own is far from calm.

    A plant averages fast moves. So its mean output lies between the steady state at the mean
    input and the mean of the steady states at the two ends.
    """
    if records[0][0].shape[1] == 1 or _chatters(records):
        return []
    steps = np.ones((SETTLING_STEPS, 1))
    alternating = steps * (-1) ** np.arange(SETTLING_STEPS)[:, None]
    made_up: list[Scaled] = []
    worst = 0.0
    for swing in _swings(records):
        v = alternating * swing
        drivers: list[Array] = [v, SMALL * v, 0 * v, steps * swing, -steps * swing]
        full, small, middle, high, low = (run[-SEGMENT:] for run in fit.free_runs(drivers))
        mean = full.mean(axis=0)
        sensible = mean.clip(*np.sort([middle[-1], (high[-1] + low[-1]) / 2], axis=0))
        worst = max(worst, np.abs(mean - sensible).max())
        ripple = (small - middle) / SMALL
        made_up.append((sensible + ripple - ripple.mean(axis=0), v[-SEGMENT:]))
    return made_up if worst > FALSE_SHIFT else []


def _chatters(records: list[Scaled]) -> bool:
    """Whether the test itself often takes a large move straight back, and so shows the effect."""
    moves = np.vstack([np.diff(v, axis=0) for _, v in records])
    return bool(np.mean(moves[1:] * moves[:-1] < -(LARGE_MOVE**2)) > OFTEN)


def _swings(records: list[Scaled]) -> Iterator[Array]:
    """Each driver alone, and each pair with and against each other, as far as the data reach."""
    drivers = np.vstack([v for _, v in records])
    alone = np.diag(np.minimum(-np.nanmin(drivers, axis=0), np.nanmax(drivers, axis=0)))
    yield from alone
    for first, second in combinations(alone, 2):
        yield from (first + second, first - second)
