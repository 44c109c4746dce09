"""A small state-space model with one output's step responses. q is a delay of a sample.

    A(q) y[k] = sum over channels of  taps(q) v[k - 1 - delay]  +  the effect of hidden modes

A has the slowest two poles, and the load passes through them. A polynomial of more would be
ill-conditioned, so the others are a chain of lags and resonances, which the drivers enter anywhere.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.signal import lfilter

from ...core.types import Array
from ...data.window import Window
from ...models.modes import Modes
from ..channels.structure import STABLE, Poles

MOST_POLES, ITERATIONS = 8, 8
CLOSE = 0.003
"""No response is taken to be known better than this share of the largest."""
GOOD_ENOUGH = 0.4
"""The reduced responses may err by this many of the regression's deviations."""


@dataclass(frozen=True)
class Reduced:
    denominator: Array
    hidden: Poles
    taps: Array
    """A row for each channel."""
    modes: Modes
    delays: tuple[int, ...]

    @classmethod
    def parts(cls, denominator: Array, hidden: Poles, steps: int) -> "Reduced":
        """With a channel for each tap and each mode, which feeds that alone."""
        # A chain in which each state feeds the one before. A complex pair shares two of them.
        others = np.array(sorted(hidden, key=lambda p: (-abs(1 - p), p.real, p.imag)))
        links = np.abs(1 - others)
        turning = -(others.imag.clip(max=0) ** 2) / links
        transition = np.diag(others.real) + np.eye(len(others), k=1) * links[:, None]
        transition += np.eye(len(others), k=-1) * turning
        gain = np.abs(lfilter([1], denominator, np.ones(steps))).max()
        taps, gains = np.hsplit(np.eye(len(denominator) + len(hidden)), [len(denominator)])
        modes = Modes(transition, gains.T, np.eye(1, len(others))[0] / gain)
        return cls(denominator, hidden, taps, modes, (0,) * len(taps))

    @property
    def window(self) -> Window:
        order = len(self.denominator) - 1
        return Window((order,), (order + 1,) * len(self.delays), self.delays)

    @property
    def at_rest(self) -> Array:
        """What a unit of each driver adds to the right of the equation."""
        return np.asarray(self.taps.sum(axis=1) + self.modes.effect @ self.modes.resting)

    @property
    def memory(self) -> int:
        """For how many samples the modes' unknown start shows."""
        return int(3 / (1 - self.modes.slowest_pole)) if self.modes else 0

    def impulses(self, steps: int) -> Array:
        """What a pulse in each channel adds to the right of the equation, a column each."""
        effects, power = self.modes.effect[None], self.modes.transition
        while len(effects) < steps:
            effects, power = np.vstack([effects, effects @ power]), power @ power
        added = effects[:steps] @ self.modes.gains + np.eye(steps, self.taps.shape[1]) @ self.taps.T
        pairs = zip(added.T, self.delays, strict=True)
        return np.column_stack([np.append(np.zeros(delay), own)[:steps] for own, delay in pairs])

    def step_responses(self, steps: int) -> Array:
        return np.asarray(
            lfilter([1], self.denominator, self.impulses(steps).cumsum(axis=0), axis=0)
        )


@dataclass(frozen=True)
class Target:
    """Step responses to match, with a column for each channel."""

    responses: Array
    deviations: Array
    delays: tuple[int, ...]

    def smallest_model(self) -> Reduced:
        """With the fewest poles that come close to the best."""
        fits = []
        for poles in range(1, MOST_POLES + 1):
            fits.append(fit := self.fitted(poles))
            if self._error(fit) <= GOOD_ENOUGH:
                return fit
        allowed = np.hypot(min(map(self._error, fits)), GOOD_ENOUGH)
        return next(fit for fit in fits if self._error(fit) <= allowed)

    def fitted(self, poles: int) -> Reduced:
        """Steiglitz and McBride's iteration: least squares, with all filtered by the last 1 / A."""
        y, a, fits = self._undelayed, np.eye(poles + 1)[0], []
        weights, steps = self._weights[: len(y)], np.tri(len(y), poles + 1)
        for _ in range(ITERATIONS):
            free = np.linalg.qr(weights * lfilter([1], a, steps, axis=0))[0]
            filtered = np.pad(lfilter([1], a, y, axis=0), ((poles, 0), (0, 0)))
            aged = (weights * filtered[poles - age :][: len(y)] for age in range(poles + 1))
            left = np.column_stack([(each - free @ (free.T @ each)).ravel() for each in aged])
            roots = np.roots(np.append(1, -np.linalg.lstsq(left[:, 1:], left[:, 0])[0]))
            roots = roots / np.maximum(np.abs(roots) / STABLE, 1)
            a = np.poly(roots).real
            # The slowest two, or three if that keeps a complex pair together.
            roots = np.array(sorted(roots, key=lambda p: (-abs(p), p.real, p.imag)))
            slow, hidden = np.split(roots, [3 if roots[1:2].imag.sum() < 0 else 2])
            fits.append(self.with_poles(np.poly(slow).real, hidden))
        return min(fits, key=self._error)

    def with_poles(self, denominator: Array, hidden: Poles) -> Reduced:
        """The rest is linear: each channel's response is a mix of the `Reduced.parts`."""
        y = self._undelayed
        parts, weights = Reduced.parts(denominator, hidden, len(y)), self._weights[: len(y)]
        x = weights * parts.step_responses(len(y))
        shares = np.linalg.lstsq(x, weights * y, 1e-7)[0]
        modes = replace(parts.modes, gains=parts.modes.gains @ shares)
        return replace(parts, taps=shares.T @ parts.taps, modes=modes, delays=self.delays)

    @cached_property
    def _undelayed(self) -> Array:
        steps = len(self.responses) - max(self.delays)
        pairs = zip(self.responses.T, self.delays, strict=True)
        return np.column_stack([own[delay:][:steps] for own, delay in pairs])

    @cached_property
    def _weights(self) -> Array:
        """Each decade of time counts alike, so the first samples and the final gain both matter."""
        doubts = np.sqrt(np.mean(self.deviations**2, axis=1))
        shares = 1 / np.arange(1, len(doubts) + 1)
        doubts = np.hypot(doubts, CLOSE * np.abs(self.responses).max())
        return np.asarray(np.sqrt(shares / shares.sum()) / doubts)[:, None]

    def _error(self, fit: Reduced) -> float:
        errors = self._weights * (fit.step_responses(len(self.responses)) - self.responses)
        return float(np.nan_to_num(np.linalg.norm(errors) / np.sqrt(errors.shape[1]), nan=np.inf))
