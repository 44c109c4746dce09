"""Finding a channel's dead time by trying every one at once."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.signal import correlate

from ...core.types import Array
from ..linear_algebra import solve
from .fit import ChannelFit
from .structure import LOG_LAG, Bends, Channel, Numbers

LONGEST_DELAY = 250
"""In samples. It is also at most a third of the longest experiment."""
LAGS = (4.0, 20.0, 100.0)
"""Tried beside the poles in hand, which may not have caught the channel's own yet."""


def delay_bounds(fit_rows: int, given: int | None) -> Numbers:
    """A dead time that the user gave is kept, to within a fraction of a sample."""
    if given is not None:
        return Numbers(low=given, high=given + 0.999)
    return Numbers(low=0, high=min(LONGEST_DELAY, fit_rows // 3))


def shapes(driver: int, delay: Numbers, bends: Bends) -> Iterator[Channel]:
    plain = Channel(driver, delay, bends=bends)
    return iter([plain, *(replace(plain, log_lag=LOG_LAG.at(np.log(lag))) for lag in LAGS)])


def best_delay(fit: ChannelFit, options: Sequence[Channel]) -> tuple[float, Channel]:
    """Of these shapes for one driver, in place of its present channel: the most deviance that any
    would explain, and that one at its dead time."""
    residuals, best = _without(fit, options[0].driver), (-np.inf, options[0])
    pulled, variance = (
        fit.whitener.unwhiten_transposed(residuals),
        residuals @ residuals / fit.rows + 1e-300,
    )
    low, high = int(options[0].delay.low), int(options[0].delay.high)
    for option in options:
        signal = fit.whitener.columns(
            replace(option, delay=replace(option.delay, values=np.zeros(1)))
        )[0]
        white = fit.whitener(signal[None])[0]
        # A later copy of the signal has the same length, but for what falls off the record's end.
        lengths = np.cumsum(_centred(white, fit) ** 2)[::-1][low : high + 1]
        products = correlate(pulled, signal, method="fft")[len(signal) - 1 + low :][: len(lengths)]
        explained = products**2 / (np.maximum(lengths, 0.1 * lengths[0]) + 1e-300) / variance
        if (most := float(explained.max())) > best[0]:
            best = most, replace(option, delay=option.delay.at(low + float(explained.argmax())))
    return best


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
    return np.asarray(white - solve(offsets @ offsets.T, offsets @ white) @ offsets)
