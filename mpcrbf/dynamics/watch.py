"""Telling sensor faults from real events, as expressions in standardised signals."""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..core.kernel import Fields, Record, clip, positive
from ..core.system import Group
from ..core.types import Array, Expr, Mask

IMPOSSIBLE = 500.0
"""No reading this many standard deviations from the expected one is ever believed."""
SPIKE, SMALLEST_SPIKE, HUGE_SPIKE = 6.0, 0.05, 5.0
"""In deviations of the prediction error, then twice in the output's standard deviations."""
SMALLEST_MISSED_MOVE = 0.1
NOISE_FREE = 1e-7
TREND_RATE, SURPRISE_RATE, LEVEL_RATE = 0.3, 0.05, 0.1


def readable(group: Group, values: Array) -> Mask:
    return np.asarray(np.abs(values - group.centre) < IMPOSSIBLE * group.spread)


def watch_record(outputs: int) -> Record:
    """What is remembered of each sensor.

    reading, estimate, error   the last finite reading, the estimate after it, its accepted error
    suspect, strikes           the last error that was held back as a spike, and how many in a row
    missed                     how far the model has moved while the reading has stayed the same
    coasted                    steps since the last accepted reading
    level                      a running mean of the estimate, to tell movement from rest
    trend, surprise            running means of the normalised error and of its square
    """
    names = "reading estimate error suspect strikes missed coasted level trend surprise"
    return Record(**dict.fromkeys(names.split(), outputs))


@dataclass(frozen=True)
class Verdict:
    used: Expr
    fresh: Expr
    """Used, and different from the reading before."""
    excess: Expr
    """How far the errors' trend exceeds chance: the evidence of a new disturbance."""
    memory: dict[str, Expr]


def judge(y: Expr, expected: Expr, variance: Expr, past: Fields, noise: Fields) -> Verdict:
    error, moved = y - expected, expected - past.estimate
    size, deviation = ca.fabs(error), ca.sqrt(variance)
    legible = size < IMPOSSIBLE

    # A repeated reading is frozen only once the model expects far more than the sensor resolves.
    repeated = y == past.reading
    resolved = ca.fmax(5 * (noise.resolution + ca.sqrt(noise.sensor)), SMALLEST_MISSED_MOVE)
    missed = ca.if_else(ca.fabs(past.missed) > resolved, past.missed, past.missed + moved)
    missed = ca.if_else(repeated, missed, ca.if_else(legible, 0, past.missed))
    frozen = ca.logic_and(repeated, ca.fabs(missed) > resolved)

    # A jump is held back until the next reading confirms it; a huge one waits for two.
    allowed = SPIKE * deviation + ca.fabs(moved) + 3 * ca.fabs(past.error)
    far = ca.logic_and(size > allowed, size > SMALLEST_SPIKE)
    lasting = error * past.suspect > 0.3 * past.suspect**2
    confirmed = ca.logic_and(lasting, ca.logic_or(size < HUGE_SPIKE, past.strikes >= 2))
    confirmed = ca.logic_or(confirmed, ca.logic_and(past.strikes >= 2, size < HUGE_SPIKE))
    # A sensor that fails to a rail repeats itself exactly. Only a noise-free one may do that.
    railed = ca.logic_and(repeated, noise.sensor > NOISE_FREE)
    railed = ca.logic_and(railed, size > ca.if_else(noise.resolution > 0, HUGE_SPIKE, 0))
    confirmed = ca.logic_and(confirmed, ca.logic_not(railed))
    spike = ca.logic_and(legible, ca.logic_and(far, ca.logic_not(confirmed)))
    used = ca.logic_and(legible, ca.logic_not(ca.logic_or(frozen, spike)))
    fresh = ca.logic_and(used, ca.logic_not(ca.logic_and(repeated, noise.resolution == 0)))

    normalised = ca.if_else(fresh, error / deviation, 0)
    trend = past.trend + TREND_RATE * (normalised - past.trend)
    by_chance = TREND_RATE / (2 - TREND_RATE)
    excess = ca.if_else(fresh, positive(trend**2 / by_chance - 8), 0)
    surprise = past.surprise + SURPRISE_RATE * (clip(normalised**2, 0, 25) - past.surprise)
    memory = {
        "reading": ca.if_else(legible, y, past.reading),
        "error": ca.if_else(used, error, 0),
        "suspect": ca.if_else(spike, error, ca.if_else(used, 0, past.suspect)),
        "strikes": ca.if_else(used, 0, past.strikes + spike),
        "missed": missed,
        "coasted": ca.if_else(used, 0, past.coasted + 1),
        "level": past.level + LEVEL_RATE * (past.estimate - past.level),
        "trend": clip(trend, -2, 2),
        "surprise": ca.if_else(fresh, surprise, past.surprise),
    }
    return Verdict(used, fresh, excess, memory)
