"""The structures that lie one change away from a fit's own. Each function is one kind of change."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .fit import ChannelFit
from .structure import (
    LOG_COLOUR_TIME,
    LOG_LAG,
    LOG_RATIO,
    MOST_ORDER,
    Bends,
    Disturbances,
    Poles,
    Structure,
)

MOST_PIECES, LEVELS_PER_PIECE = 12, 4
"""Of a curve."""
SLOW_LAG, INTEGRATING_LAG = 4.0, 1000.0
"""In samples: a lag that visibly delays a load, and one that is as good as an integrator."""


def output_curve(fit: ChannelFit) -> Iterator[Structure]:
    structure = fit.structure
    pieces = len(structure.output_bends.numbers)
    if fit.series.moves.sum() < 3:
        return  # along a step or two, a curve cannot be told from the dynamics
    # With a knot for each of a coarse sensor's levels, it could be steep on them and flat between.
    most = min(MOST_PIECES, len(np.unique(fit.series.y[fit.series.seen])) // LEVELS_PER_PIECE)
    for finer in (2 * pieces,) if pieces else (1, 3):
        if finer <= most and structure.channels:
            yield replace(structure, output_bends=structure.output_bends.like(finer, rising=True))
    if not pieces and structure.curved and most >= 3:
        yield _each_channel(
            replace(structure, output_bends=Bends.straight(3, rising=True)), bends=Bends()
        )


def without_output_curve(fit: ChannelFit) -> Iterator[Structure]:
    if len(fit.structure.output_bends.numbers):
        yield replace(fit.structure, output_bends=Bends())


def own_lags(fit: ChannelFit) -> Iterator[Structure]:
    """The slowest shared pole becomes a lag in each channel, or a fast lag joins each."""
    structure, poles = fit.structure, _by_speed(fit.structure)
    if any(len(channel.log_lag) for channel in structure.channels):
        return
    if len(poles) and not poles[-1].imag and 0 < poles[-1].real < 1:
        lag = LOG_LAG.at(-np.log(1 - poles[-1].real))
        yield _each_channel(
            structure.with_poles(poles[:-1].real if len(poles) < 3 else poles[:-1]), log_lag=lag
        )
    if len(structure.channels) > 1:
        yield _each_channel(_sooner(structure, 2.0), log_lag=LOG_LAG.at(np.log(3.0)))


def only_own_lags(fit: ChannelFit) -> Iterator[Structure]:
    """The plant as engineers write it: a gain, a lag and a dead time in each channel."""
    structure = fit.structure
    if len(structure.channels) > 1 and len(structure.reflections):
        slowest = np.max(
            [*np.abs(structure.poles), *(channel.lag_pole for channel in structure.channels)]
        )
        lag = LOG_LAG.at(-np.log(1 - min(slowest, 0.99)))
        yield _each_channel(structure.with_poles(np.empty(0)), log_lag=lag, taps=1)


def more_poles(fit: ChannelFit) -> Iterator[Structure]:
    """A fast one that was taken for dead time; or, each with a zero, a slower or a faster one."""
    structure, poles = fit.structure, fit.structure.poles
    if len(poles) == MOST_ORDER or not structure.channels:
        return

    def with_pole(structure: Structure, time: float) -> Structure:
        return structure.with_poles(np.append(poles, np.exp(-1 / time)))

    slowest = np.max([*np.abs(poles), *(channel.lag_pole for channel in structure.channels)])
    time = 1 / (1 - np.clip(slowest, 0.5, 0.98))
    hidden = float(np.clip(min(channel.delay.value for channel in structure.channels) / 2, 1, time))
    yield with_pole(_sooner(structure, hidden), hidden)
    yield with_pole(_with_zeros(_sooner(structure, time / 4)), time / 4)
    yield with_pole(_with_zeros(structure), time * 4)


def more_zeros(fit: ChannelFit) -> Iterator[Structure]:
    """What looks like dead time may be an inverse response."""
    structure = fit.structure
    if len(structure.reflections) > 1 or any(len(c.log_lag) for c in structure.channels):
        yield _with_zeros(structure)
        if any(channel.delay.value > 2 for channel in structure.channels):
            yield _with_zeros(_sooner(structure, np.inf))


def fewer_poles(fit: ChannelFit) -> Iterator[Structure]:
    """Without the fastest, or without one that a zero nearly cancels."""
    structure, poles = fit.structure, _by_speed(fit.structure)
    if len(poles) > 1:
        yield structure.with_poles(
            np.append(poles[2:], abs(poles[1])) if poles[0].imag else poles[1:]
        )
    if len(poles) > 1 and not poles[-1].imag and any(c.taps > 1 for c in structure.channels):
        fewer = tuple(replace(c, taps=max(c.taps - 1, 1)) for c in structure.channels)
        yield replace(structure.with_poles(poles[:-1]), channels=fewer)


def colour(fit: ChannelFit) -> Iterator[Structure]:
    noise = fit.structure.disturbances
    if len(noise.colour):
        other = Disturbances(noise.load, noise.load_time, noise.process)
    else:
        other = replace(noise, colour=LOG_RATIO.at(0.0), colour_time=LOG_COLOUR_TIME.at(1.0))
    yield replace(fit.structure, disturbances=other)


def other_start(fit: ChannelFit) -> Iterator[Structure]:
    if fit.series.has_few_steps:
        yield replace(fit.structure, at_rest=not fit.structure.at_rest)


def _by_speed(structure: Structure) -> Poles:
    """Its poles, the fastest first."""
    return structure.poles[np.argsort(np.abs(structure.poles), kind="stable")]


def _each_channel(structure: Structure, **changes: Any) -> Structure:
    return replace(structure, channels=tuple(replace(c, **changes) for c in structure.channels))


def _with_zeros(structure: Structure) -> Structure:
    """One more in each channel that has the poles for it."""
    most = [len(structure.reflections) + len(c.log_lag) + 1 for c in structure.channels]
    pairs = zip(structure.channels, most, strict=True)
    return replace(structure, channels=tuple(replace(c, taps=min(c.taps + 1, n)) for c, n in pairs))


def _sooner(structure: Structure, samples: float) -> Structure:
    channels = (replace(c, delay=c.delay.at(c.delay.value - samples)) for c in structure.channels)
    return replace(structure, channels=tuple(channels))


def shared_slow_lag(structure: Structure) -> Structure | None:
    """The slowest of the channels' own lags, if it is slow, as a pole that all share. It takes the
    place of that lag and of any integrator, and each other channel gets a zero to cancel it."""
    slowest = max((channel.log_lag.exp for channel in structure.channels), default=0)
    if slowest < SLOW_LAG or len(structure.poles) == MOST_ORDER:
        return None
    alike = min(slowest, INTEGRATING_LAG)
    channels = tuple(
        replace(c, log_lag=LOG_LAG) if c.log_lag.exp >= alike else replace(c, taps=c.taps + 1)
        for c in structure.channels
    )
    shared = structure.with_poles(np.append(structure.poles, 1 - 1 / slowest))
    return replace(shared, channels=channels)
