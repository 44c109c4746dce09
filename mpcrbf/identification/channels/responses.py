"""A channel fit's step responses, with the errors that it leaves in them."""

from collections.abc import Callable

import numpy as np
from scipy.signal import lfilter

from ...core.types import Array
from ..linear_algebra import root_of
from .fit import ChannelFit, split_taps
from .structure import Structure

NUDGE = 1e-6
"""In deviations."""


def step_responses(structure: Structure, weights: Array, steps: int) -> Array:
    """A column a channel, and a last row of gains. Curves count by their mean slope."""
    columns = []
    for channel, taps in zip(structure.channels, split_taps(structure, weights), strict=True):
        (delay, numerator), pole = channel.numerator(taps), channel.lag_pole
        denominator = np.convolve(structure.denominator, [1, -pole])
        response = lfilter(numerator * (1 - pole), denominator, np.arange(steps) >= delay)
        columns.append(np.append(response, taps[0] / (structure.denominator.sum() or 1e-30)))
    return np.column_stack(columns)


def errors_of(fit: ChannelFit, figure: Callable[[Structure, Array], Array]) -> Array:
    """The delta method: the figure's slopes, along each independent error of the fit's numbers."""
    values, linear = np.append(fit.weights, fit.structure.vector.values), len(fit.weights)
    sizes = NUDGE * np.sqrt(fit.covariance.diagonal()) + 1e-13
    nudged = [
        figure(fit.structure.with_vector(v[linear:]), v[:linear]) for v in values + np.diag(sizes)
    ]
    changes = np.array(nudged) - figure(fit.structure, fit.weights)
    return np.tensordot(root_of(fit.covariance / np.outer(sizes, sizes)), changes, axes=(0, 0))
