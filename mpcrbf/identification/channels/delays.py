"""Finding a channel's dead time by trying every one at once."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.signal import correlate

from ...core.types import Array
from ..linear_algebra import solve
from .fit import ChannelFit
from .structure import LOG_LAG, Bends, Channel, Numbers

LONGEST_DELAY = 1000
"""In samples. It is also at most a third of the longest experiment."""
SMOOTH_TRIALS = 12
LAGS = (4.0, 20.0, 100.0, 1000.0)
"""Tried beside the poles in hand, which may not have caught the channel's own yet."""


def shapes(driver: int, rows: int, given: int | None, bends: Bends) -> list[Channel]:
    """For experiments of up to that many rows. A `given` dead time may only gain a fraction."""
    delay = (
        Numbers(low=0, high=min(LONGEST_DELAY, rows // 3))
        if given is None
        else Numbers(low=given, high=given + 0.999)
    )
    plain = Channel(driver, delay, bends=bends)
    return [
        plain,
        *(replace(plain, log_lag=LOG_LAG.at(np.log(lag))) for lag in LAGS if 3 * lag < rows),
    ]


def best_delay(fit: ChannelFit, options: Sequence[Channel]) -> tuple[float, Channel]:
    """Of these shapes for one driver, in place of its present channel: the most deviance that any
    would explain, and that one at its dead time."""
    residuals = _without(fit, options[0].driver)
    trials = [
        replace(option, delay=option.delay.at(delay))
        for option in options
        for delay in _likely_delays(fit, option, residuals)
    ]
    white = _centred(
        fit.whitener(np.array([fit.whitener.columns(each)[0] for each in trials])), fit
    )
    lengths = (white**2).sum(axis=1)
    shares = (
        (white @ residuals) ** 2
        / (lengths + 1e-9 * lengths.max() + 1e-300)
        / (residuals @ residuals + 1e-300)
    )
    return fit.rows * float(shares.max()), trials[int(shares.argmax())]


def _likely_delays(fit: ChannelFit, channel: Channel, residuals: Array) -> list[int]:
    """The peak of the cross-correlation, which finds a sharp response. A smooth one, which that may
    miss, can be followed from the nearest of a few more."""
    low, high = int(channel.delay.low), int(channel.delay.high)
    at_once = replace(channel, delay=replace(channel.delay, values=np.zeros(1)))
    signal = fit.series.channel_columns(at_once, at_rest=True)[0]
    products = correlate(fit.whitener.unwhiten_transposed(residuals), signal, method="fft")
    peak = low + int(np.abs(products[len(signal) - 1 + low : len(signal) + high]).argmax())
    more = (
        np.geomspace(low + 1, high + 1, SMOOTH_TRIALS).astype(int) - 1
        if fit.series.has_few_steps
        else [low]
    )
    return sorted({peak, *map(int, more)})


def _without(fit: ChannelFit, driver: int) -> Array:
    """The residuals with that driver's part put back."""
    own = [
        channel.driver == driver for channel in fit.structure.channels for _ in range(channel.taps)
    ]
    kept = np.flatnonzero(own)
    return _centred(fit.residuals + fit.weights[kept] @ fit.white_columns[kept], fit)


def _centred(white: Array, fit: ChannelFit) -> Array:
    """Less what the offsets can explain."""
    offsets = fit.white_columns[sum(channel.taps for channel in fit.structure.channels) :]
    return np.asarray(white - solve(offsets @ offsets.T, offsets @ white.T).T @ offsets)
