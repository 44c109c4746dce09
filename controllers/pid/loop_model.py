"""PID loops closed around a linear plant, in scaled signals and in samples.

With D = 1 - 1/z and the plant G:    u = on_error r - on_output y,    S = (I + on_output G)^-1
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpcrbf.core.types import Array

from ..operating_points import Point
from .law import FILTER, Loops

Complex = NDArray[np.complex128]
SLOWEST, POINTS_PER_DECADE = 1e-5, 36
"""Of the frequencies, in radians a sample."""
LARGEST_TURN = 0.4
"""In radians. A dead time turns the phase by no more from one frequency to the next."""


@dataclass(frozen=True)
class LoopModel:
    """The paired signals of a `Point`, with their response G at each of the `frequencies`."""

    point: Point
    frequencies: Array
    response: Complex
    own_poles: Complex
    """det(I - a/z) at each."""

    @classmethod
    def at(cls, point: Point, loops: Loops, fineness: int = 1) -> "LoopModel":
        paired = Point(point.u, point.y, point.a, point.b[:, loops.inputs], point.c[loops.outputs])
        ratio = 10 ** (1 / (POINTS_PER_DECADE * fineness))
        # No dead time is longer than the state.
        spacing = LARGEST_TURN / (len(point.a) * fineness)
        frequencies = [SLOWEST]
        while (last := frequencies[-1]) < np.pi:
            frequencies.append(min(last * ratio, last + spacing, np.pi))
        z = np.exp(1j * np.array(frequencies))
        own_poles = (1 - point.poles / z[:, None]).prod(axis=1)
        return cls(paired, np.array(frequencies), paired.response(z), own_poles)


class ClosedLoop:
    """`gains` has the rows kp, ki and kd, and a column a loop."""

    def __init__(self, plant: LoopModel, gains: Array) -> None:
        kp, ki, kd = self._gains = gains
        self._plant, self._identity = plant, np.eye(len(kp))
        self._difference = difference = 1 - np.exp(-1j * plant.frequencies)[:, None]
        self._filter = 1 - FILTER * (1 - difference)
        self._on_error = kp + ki / difference
        on_output = self._on_error + kd * (1 - FILTER) * difference / self._filter
        self._returned = returned = self._identity + on_output[..., None] * plant.response
        self.sensitivity = 1 / returned if len(kp) == 1 else np.linalg.inv(returned)

    @property
    def peak_sensitivity(self) -> float:
        return float(np.abs(self.sensitivity).max())

    @property
    def stable(self) -> bool:
        """Nyquist's test: the characteristic polynomial in 1/z does not wind around zero."""
        loops, returned = len(self._identity), self._returned
        denominators = (self._difference * self._filter)[:, 0] ** loops * self._plant.own_poles
        determinant = returned[:, 0, 0] if loops == 1 else np.linalg.det(returned)
        return bool(abs(np.unwrap(np.angle(determinant * denominators))[-1]) < np.pi / 2)

    @property
    def radius(self) -> float:
        """Of the slowest pole. The state is the plant's, the integrals and the filters'."""
        (kp, ki, kd), point, identity = self._gains, self._plant.point, self._identity
        a = point.a
        b = point.b
        c = point.c
        zero = 0 * identity
        slope = (1 - FILTER) * np.diag(kd)
        closed = np.block(
            [
                [a - b @ (np.diag(kp + ki) + slope) @ c, b, b @ slope],
                [-np.diag(ki) @ c, identity, zero],
                [(1 - FILTER) * c, zero, FILTER * identity],
            ]
        )
        return float(np.abs(np.linalg.eigvals(closed)).max())

    def cost(self, load: float, move_weight: float) -> float:
        """The sum of e^2 + move_weight du^2 after a unit step of each setpoint, and of e^2 after a
        step of `load` in each input. By Parseval's theorem it is an integral over frequency."""
        response = self._plant.response
        moves = self.sensitivity * self._on_error[:, None]
        after_setpoint = self._identity - response @ moves
        after_load = load * response @ self.sensitivity
        errors = np.dstack([after_setpoint, after_load]) / self._difference[..., None]
        error_power, move_power = ((np.abs(part) ** 2).sum(axis=(1, 2)) for part in (errors, moves))
        return float(np.trapezoid(error_power + move_weight * move_power, self._plant.frequencies))
