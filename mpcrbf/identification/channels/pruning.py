"""Taking out of a fit what the data do not support."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...core.types import Array, Indices
from ..linear_algebra import solve
from .fit import ChannelFit
from .structure import Bends, Channel, Structure

WHOLE_DELAY = 2.5
"""A dead time within this many deviations of a whole sample is taken to be one."""


def pruned(fit: ChannelFit, iterations: int) -> ChannelFit:
    """Wald's test names the parts that are not worth their price, and a refit confirms it."""
    while weak := sorted((option for option in _cuts(fit) if option[0] < 0), key=lambda o: o[0]):
        # Two alike drivers each look needless while the other stays, so one cut is tried alone too.
        for cuts in (weak, weak[:1])[: len(weak)]:
            trial = ChannelFit.begin(fit.series, _after(fit.structure, cuts)).refined(
                iterations, fit.bic
            )
            if trial.bic < fit.bic:
                fit = trial
                break
        else:
            break
    return fit


def with_whole_delays(fit: ChannelFit) -> ChannelFit:
    """A fraction of a sample costs a tap in every control step, so it has to be significant."""
    vector = fit.structure.vector.values
    free = np.ones(fit.parameters - len(fit.weights), dtype=bool)
    for at in delay_positions(fit.structure):
        deviation = np.sqrt(fit.covariance.diagonal()[len(fit.weights) + at])
        if abs(vector[at] - round(vector[at])) < WHOLE_DELAY * deviation + 1e-3:
            vector[at], free[at] = round(vector[at]), False
    return fit.moved(vector).refined(3, free=free)


def delay_positions(structure: Structure) -> list[int]:
    """Where each channel's dead time stands among the structure's numbers."""
    sizes = [sum(map(len, channel.numbers)) for channel in structure.channels]
    return list(structure.shared_size + np.cumsum([0, *sizes])[:-1])


Cut = tuple[float, int, Channel | None]
"""What BIC would rise by, a channel's driver, and what is left of the channel."""


def _cuts(fit: ChannelFit) -> Iterator[Cut]:
    linear, tap = len(fit.weights), 0
    values = np.append(fit.weights, fit.structure.vector.values)
    # A whole channel is judged with the poles fixed, since its gain trades against its own lag.
    with_poles_fixed = fit.mean_square * solve(fit.white_columns @ fit.white_columns.T)

    def wald(at: Indices, covariance: Array) -> float:
        return float(values[at] @ solve(covariance[np.ix_(at, at)], values[at]))

    for channel, first in zip(fit.structure.channels, delay_positions(fit.structure), strict=True):
        taps, tap = tap + np.arange(channel.taps), tap + channel.taps
        size = sum(map(len, channel.numbers))
        whole = wald(taps, with_poles_fixed) - fit.price * (channel.taps + size)
        options: list[Cut] = [(whole, channel.driver, None)]
        if channel.taps > 1:
            fewer = replace(channel, taps=channel.taps - 1)
            options.append((wald(taps[-1:], fit.covariance) - fit.price, channel.driver, fewer))
        if bends := len(channel.bends.numbers):
            at = linear + first + size - bends + np.arange(bends)
            straight = replace(channel, bends=Bends())
            if channel.bends.slopes.min() > 0:
                options.append(
                    (wald(at, fit.covariance) - fit.price * bends, channel.driver, straight)
                )
        yield min(options, key=lambda option: option[0])


def _after(structure: Structure, cuts: list[Cut]) -> Structure:
    left = {driver: channel for _, driver, channel in cuts}
    channels = (left.get(channel.driver, channel) for channel in structure.channels)
    return replace(structure, channels=tuple(channel for channel in channels if channel))
