"""python-control's linear systems as matrices: dx/dt, or x+, = A x + B u, and y = C x."""

from typing import Any, NamedTuple

import numpy as np

from mpcrbf.core.types import Array

FEEDTHROUGH = (
    "The system has direct feedthrough, but an output is measured before the input is chosen. "
    "Add a small lag."
)


class Realisation(NamedTuple):
    a: Array
    b: Array
    c: Array
    channels: list[tuple[int, int]]
    """For a transfer function: the output and the input that each state belongs to."""


def realised(system: Any, like: Any) -> Realisation:
    """Transfer functions that are realised `like` the same one have comparable states."""
    import control
    from scipy.linalg import block_diag

    if isinstance(system, control.StateSpace):
        if np.any(system.D):
            raise ValueError(FEEDTHROUGH)
        return Realisation(system.A, system.B, system.C, [])
    if not isinstance(system, control.TransferFunction):
        raise TypeError(f"Give a StateSpace or a TransferFunction, not {system!r}.")
    blocks, columns, channels = [], [], []
    for at in np.ndindex(system.shape):
        if system.num_array[at].any():
            a, b = _observer_form(system.num_array[at], system.den_array[at], _pace(like, at))
            blocks.append(a)
            columns.append(np.outer(b, np.eye(system.ninputs)[at[1]]))
            channels += [(at[0], at[1])] * len(a)
    c = np.zeros((system.noutputs, len(channels)))
    for channel in set(channels):
        c[channel[0], channels.index(channel)] = 1
    return Realisation(block_diag(*blocks), np.vstack(columns), c, channels)


def _observer_form(numerator: Array, denominator: Array, pace: float) -> tuple[Array, Array]:
    """The first state is the output. State i is divided by pace^i, which makes all alike in size
    in any unit of time."""
    numerator, denominator = np.trim_zeros(numerator, "f"), np.trim_zeros(denominator, "f")
    if (order := len(denominator) - 1) < len(numerator):
        raise ValueError(FEEDTHROUGH)
    divisors, a = denominator[0] * pace ** np.arange(order), pace * np.eye(order, k=1)
    a[:, 0] = -denominator[1:] / divisors
    return a, np.pad(numerator, (order - len(numerator), 0)) / divisors


def _pace(system: Any, at: tuple[int, ...]) -> float:
    """The geometric mean of a continuous channel's poles, but for those at zero."""
    if system.isdtime(strict=True) or not hasattr(system, "den_array"):
        return 1.0
    terms = np.trim_zeros(system.den_array[at])
    return float(abs(terms[-1] / terms[0]) ** (1 / max(len(terms) - 1, 1)))
