"""Each channel's step response, gain and dead time, with the uncertainty that its fit leaves."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from ...core.types import Array
from ...models.review import ChannelReview
from .fit import ChannelFit, split_taps
from .pruning import delay_positions
from .structure import Structure

ENDS = np.array([0.0, -1.96, 1.96])
"""An estimate and its 95% interval, in deviations."""
DRAWN_POINTS, MOST_STEPS = 120, 20_000
SETTLED, LARGEST_GROWTH = 0.05, 20.0
"""A response has settled within this share of its peak. An unstable one is drawn this far."""


def channel_reviews(fit: ChannelFit, output: int) -> list[ChannelReview]:
    structure = fit.structure
    if not structure.channels:
        return []
    settling, steps = _settling(fit)
    at = np.unique(np.linspace(0, steps - 1, DRAWN_POINTS).astype(int))
    responses = _with_intervals(fit, lambda own, weights: _responses(own, weights, steps)[:, at])
    gains, numerators = _with_intervals(fit, _gains), _with_intervals(fit, _numerators)
    delays = _with_intervals(fit, lambda own, _: own.vector.values[delay_positions(structure)])
    reviews = []
    for i, channel in enumerate(structure.channels):
        gain, settles = gains[:, i], np.isfinite(settling[i])
        # A slow pole can leave a gain's size in doubt but not its sign, which is the numerator's.
        lasting = gain if settles else responses[:, i, -1]
        if known := any(low * high > 0 for _, low, high in (lasting, numerators[:, i])):
            gain[1:] = np.sort(gain[0] * np.exp((gain[1:] / gain[0] - 1).clip(-10, 10)))
        review = ChannelReview(
            output=output,
            driver=channel.driver,
            gain=gain if settles else np.full(3, np.nan),
            dead_time=delays[:, i].clip(channel.delay.low, channel.delay.high),
            settling=float(settling[i]) if settles else None,
            sign_is_known=bool(known),
            turns_back=bool(channel.bends.slopes.min() < 0),
            samples=at.astype(float),
            response=responses[:, i].round(7),
        )
        reviews.append(review)
    return reviews


def _settling(fit: ChannelFit) -> tuple[Array, int]:
    """Each channel's time, infinite if it outlasts the record, and how many steps show them all."""
    structure = fit.structure
    steps = min(max(end - start for start, end in fit.series.experiments), MOST_STEPS)
    delay = max(int(channel.delay.value) for channel in structure.channels)
    if (growth := np.log(np.abs(structure.poles).max(initial=1.0))) > 0:
        return np.full(len(structure.channels), np.inf), delay + 5 + int(
            min(steps, np.log(LARGEST_GROWTH) / growth)
        )
    responses, gains = _responses(structure, fit.weights, steps), _gains(structure, fit.weights)
    away = np.abs(responses - gains[:, None]) > SETTLED * np.abs(responses).max(
        axis=1, keepdims=True
    )
    settling = np.where(away[:, -1], np.inf, steps - away[:, ::-1].argmax(axis=1))
    return settling, int(1.5 * np.where(away[:, -1], delay + steps / 20, settling).max()) + 10


def _with_intervals(fit: ChannelFit, figure: Callable[[Structure, Array], Array]) -> Array:
    """The delta method: the variance is g' P g, for the figure's slopes g and the covariance P."""
    values, linear = np.append(fit.weights, fit.structure.vector.values), len(fit.weights)
    estimate = figure(fit.structure, fit.weights)
    sizes = 1e-6 * np.sqrt(fit.covariance.diagonal()) + 1e-13
    nudged = (
        figure(fit.structure.with_vector(v[linear:]), v[:linear]) for v in values + np.diag(sizes)
    )
    slopes = np.stack(
        [(other - estimate) / size for other, size in zip(nudged, sizes, strict=True)], axis=-1
    )
    deviation = np.sqrt(((slopes @ fit.covariance) * slopes).sum(axis=-1).clip(0))
    return np.asarray(estimate + np.multiply.outer(ENDS, deviation))


def _responses(structure: Structure, weights: Array, steps: int) -> Array:
    """A row a channel, from the sample at which the step is made. Curves count by their mean."""
    rows = np.zeros((len(structure.channels), steps))
    for row, channel, taps in zip(
        rows, structure.channels, split_taps(structure, weights), strict=True
    ):
        (delay, numerator), pole = channel.numerator(taps), channel.lag_pole
        denominator = np.convolve(structure.denominator, [1, -pole])
        row[:] = lfilter(numerator * (1 - pole), denominator, np.arange(steps) > delay)
    return rows


def _numerators(structure: Structure, weights: Array) -> Array:
    return np.array([taps[0] for taps in split_taps(structure, weights)])


def _gains(structure: Structure, weights: Array) -> Array:
    return np.asarray(_numerators(structure, weights) / (structure.denominator.sum() or 1e-30))
