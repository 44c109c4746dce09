"""The innovation gate: telling sensor faults from real events, in scaled signals.

The innovation is a reading less the filter's prediction of it. Normalised, it is divided by its
own standard deviation. A spread is an output's standard deviation in the training data.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..codegen.expressions import clip, positive
from ..codegen.packing import Packing
from ..core.scaling import SignalGroup
from ..core.system import Noise
from ..core.types import Array, Expr

IMPOSSIBLE = 500.0
"""In spreads: past any runaway, and short of most sentinels such as -9999."""
SPIKE = 6.0
"""In deviations. Gaussian noise passes it twice in a thousand million samples."""
SMALLEST_SPIKE, HUGE_SPIKE = 0.05, 5.0
"""In spreads, the first for each sample between readings. A test covers about 3.5, so a huge spike
is more than the whole tested range."""
LASTING_SHARE = 0.3
"""A jump is confirmed when the next innovation keeps this much of it."""
RESOLVED, SMALLEST_MISSED_MOVE = 4.0, 0.1
"""A working sensor shows a move of four times its resolution and noise, or a tenth of a spread."""
NOISE_FREE = 1e-7
"""A sensor with less variance is a simulated one, and may repeat itself exactly."""
FINE_RESOLUTION = 1.5
"""In deviations of its noise. A sensor that resolves this does not repeat itself for long."""
REPEATED_JUMP = 0.5
"""In spreads. From a coarser sensor, a jump of this size may be true although it repeats."""
REACH = 10.0
"""In spreads: how far beyond its known range a signal may plausibly be, or else its own size."""
LATEST = 1.5
"""In intervals. A reading that takes longer is nearer to the next one's time than to its own."""
TREND_RATE, POWER_RATE, LEVEL_RATE = 0.3, 0.05, 0.1
"""Of running means, which so remember about 3, 20 and 10 samples."""
TREND_BY_CHANCE = 8.0
"""The squared trend over its variance is chi-square, and passes this on one step in 200."""
LARGE_INNOVATION = 5.0
"""In deviations of the trained noise: the filter's own would widen to fit a wrong model."""


def plausible(scaled_values: Expr) -> Expr:
    """For numbers or symbols. NaN is not."""
    return abs(scaled_values) < IMPOSSIBLE


def within_reach(values: Expr, centre: Expr, spread: Expr, low: Expr, high: Expr) -> Expr:
    """A stricter test, for a value that no model can check. A valve may well be shut, although its
    test kept it near 50, but it is not at -999. Without a known range, it is the same test."""
    reach = ca.fmax(REACH * spread, ca.fabs(centre))
    bounded = ca.fabs(high - low) < np.inf
    possible = plausible((values - centre) / spread)
    return (low - reach <= values) * (values <= high + reach) * ca.logic_or(bounded, possible)


def keep_plausible(kept: Array, values: Array, group: SignalGroup) -> bool:
    """Copy the values that are plausible, and say whether all were."""
    np.copyto(kept, values, where=(good := plausible(group.scale(values))))
    return bool(good.all())


@dataclass(frozen=True)
class SensorHistory:
    """What the gate remembers of each sensor."""

    reading: Expr
    """The last possible reading."""
    estimate: Expr
    """The filter's output after the last step."""
    innovation: Expr
    """The last one, or 0 if it was rejected."""
    suspected_spike: Expr
    """The last innovation that was held back."""
    spikes_in_a_row: Expr
    missed_move: Expr
    """How far the model has moved while the reading has stayed the same."""
    frozen: Expr
    rejected_in_a_row: Expr
    steps_waited: Expr
    """Since the last reading came."""
    level: Expr
    """A running mean of the estimate, to tell movement from rest."""
    trend: Expr
    """A running mean of the normalised innovation."""
    power: Expr
    """A running mean of its square: 1 while the noise model holds."""
    large_innovation: Expr
    """Whether the last reading to come was far off its prediction, or in a trend."""


def history_packing(outputs: int) -> Packing[SensorHistory]:
    return Packing.alike(SensorHistory, outputs)


@dataclass(frozen=True)
class GateResult:
    accepted: Expr
    fresh: Expr
    """Accepted, and not a mere repeat of the reading before."""
    unchanged: Expr
    """No new value has come."""
    excess_trend: Expr
    """How far the innovations' trend exceeds chance: the evidence of a new disturbance."""
    history: SensorHistory
    """With the `estimate` of the last step still, since the filter has yet to correct it."""


def innovation_gate(
    y: Expr,
    ignored: Expr,
    expected: Expr,
    variance: Expr,
    pulled: Expr,
    past: SensorHistory,
    noise: Noise,
) -> GateResult:
    """`variance` is the innovation's. An `ignored` reading is absent, and that is no fault.

    `pulled` is the part of the expected move that the present reading and its repeats have caused.
    """
    y = ca.if_else(ignored, np.nan, y)
    innovation = y - expected
    deviation = ca.sqrt(variance)
    expected_move = expected - past.estimate
    repeated = y == past.reading
    possible = ca.fabs(innovation) < IMPOSSIBLE
    # Without noise a reading can rest for ever, and an unstable model would blow up its rounding.
    free_move = expected_move - pulled * (noise.sensor > NOISE_FREE)
    stuck, missed_move = _frozen(repeated, possible, free_move, past, noise)
    frozen = ca.logic_and(stuck, repeated)
    jump = _unconfirmed_jump(innovation, deviation, expected_move, past, noise)
    spike = ca.logic_and(possible, ca.logic_or(jump, _railed(repeated, past, noise)))
    accepted = ca.logic_and(possible, ca.logic_not(ca.logic_or(frozen, spike)))
    fresh = ca.logic_and(accepted, ca.logic_not(ca.logic_and(repeated, noise.resolution == 0)))

    normalised = ca.if_else(fresh, innovation / deviation, 0)
    trend = past.trend + TREND_RATE * (normalised - past.trend)
    trend_variance = TREND_RATE / (2 - TREND_RATE)
    excess_trend = ca.if_else(fresh, positive(trend**2 / trend_variance - TREND_BY_CHANCE), 0)
    usual = ca.sqrt(noise.sensor + noise.colour + noise.process + noise.drift)
    far_off = ca.fabs(innovation) > LARGE_INNOVATION * usual
    # Both means are clipped, so that one large upset does not linger in them.
    power = past.power + POWER_RATE * (clip(normalised**2, 0, 25) - past.power)
    # A laboratory's reading is not missing until it is overdue, and then counts once an interval.
    absent = ca.logic_not(ca.fabs(y) < np.inf)
    waited = past.steps_waited + 1
    overdue = waited >= ca.floor(LATEST * noise.interval)
    fault = ca.if_else(absent, overdue / noise.interval, 1)
    history = SensorHistory(
        reading=ca.if_else(possible, y, past.reading),
        estimate=past.estimate,
        innovation=ca.if_else(accepted, innovation, 0),
        suspected_spike=ca.if_else(
            spike, innovation, ca.if_else(accepted, 0, past.suspected_spike)
        ),
        spikes_in_a_row=ca.if_else(accepted, 0, past.spikes_in_a_row + spike),
        missed_move=missed_move,
        frozen=stuck * (1 - ignored),
        rejected_in_a_row=ca.if_else(accepted + ignored, 0, past.rejected_in_a_row + fault),
        steps_waited=ca.if_else(absent, waited * (1 - ignored), 0),
        level=past.level + LEVEL_RATE * (past.estimate - past.level),
        trend=clip(trend, -2, 2),
        power=ca.if_else(fresh, power, past.power),
        large_innovation=ca.if_else(
            accepted,
            far_off + excess_trend > 0,
            past.large_innovation,
        ),
    )
    return GateResult(accepted, fresh, ca.logic_or(repeated, absent), excess_trend, history)


def _frozen(
    repeated: Expr, possible: Expr, expected_move: Expr, past: SensorHistory, noise: Noise
) -> tuple[Expr, Expr]:
    """A repeated reading is frozen once the model expects far more than the sensor resolves.

    Also returns the missed move, which stops growing at that point.
    """
    visible = ca.fmax(RESOLVED * (noise.resolution + ca.sqrt(noise.sensor)), SMALLEST_MISSED_MOVE)
    already_frozen = ca.fabs(past.missed_move) > visible
    missed = ca.if_else(already_frozen, past.missed_move, past.missed_move + expected_move)
    missed = ca.if_else(repeated, missed, ca.if_else(possible, 0, past.missed_move))
    return ca.fabs(missed) > visible, missed


def _railed(repeated: Expr, past: SensorHistory, noise: Noise) -> Expr:
    """A sensor that fails to a rail jumps and then repeats itself exactly, which confirms nothing.

    Where a working sensor would repeat itself too, a moderate jump is believed. If it then fails to
    follow the controller's answer, it is frozen.
    """
    coarse = noise.resolution > FINE_RESOLUTION * ca.sqrt(noise.sensor)
    believable = 3 * noise.resolution + coarse * REPEATED_JUMP
    believable = ca.if_else(noise.sensor > NOISE_FREE, believable, HUGE_SPIKE)
    return ca.logic_and(repeated, ca.fabs(past.suspected_spike) > believable)


def _unconfirmed_jump(
    innovation: Expr, deviation: Expr, expected_move: Expr, past: SensorHistory, noise: Noise
) -> Expr:
    """A jump is held back until the next reading confirms it. A huge one waits for two."""
    size = ca.fabs(innovation)
    # The model errs more while it predicts a move, and while a real upset is growing.
    allowed = SPIKE * deviation + ca.fabs(expected_move) + 3 * ca.fabs(past.innovation)
    jump = ca.logic_and(size > allowed, size > SMALLEST_SPIKE * noise.interval)
    lasting = innovation * past.suspected_spike > LASTING_SHARE * past.suspected_spike**2
    moderate, waited_twice = size < HUGE_SPIKE, past.spikes_in_a_row >= 2
    confirmed = lasting + moderate + waited_twice >= 2
    return ca.logic_and(jump, ca.logic_not(confirmed))
