"""One output's share of the regression, reduced to a few states, as a block of the model."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.signal import fftconvolve, lfilter

from ...core.types import Array
from ...data.window import complete, held
from ...models.block import Block, extent_of
from ...networks.basis import Gates
from ..candidate import Candidate, onsets
from ..channels.candidate import SimpleCandidate
from ..channels.fit import ChannelFit
from ..channels.moves import colour
from ..channels.search import ITERATIONS, NOTICEABLE
from ..channels.series import Series
from ..channels.structure import STABLE, Numbers, Structure
from ..records import Scaled, selected
from .reduction import Reduced, Target
from .responses import Responses

CLOSER = 1.5
"""A free run that errs this many times less has found a response that the other lacks."""


@dataclass(frozen=True, eq=False)
class RegressionCandidate(SimpleCandidate):
    """`fit` only finds its constant and its disturbances."""

    responses: Responses
    reduced: Reduced
    drivers: tuple[int, ...]

    @classmethod
    def of(cls, records: list[Scaled], responses: Responses, output: int) -> "RegressionCandidate":
        drivers = tuple(responses.dead_times[output])
        means = responses.means[:, output, drivers]
        deviations = responses.deviations[:, output, drivers]
        given = responses.delays and [responses.delays[driver] for driver in drivers]
        target = Target(means, deviations, tuple(given or _dead_times(means, deviations)))
        reduced, fit = _with_disturbances(target, selected(records, [output], drivers))
        return cls((output,), records, fit, responses, reduced, drivers)

    @cached_property
    def block(self) -> Block:
        reduced, window = self.reduced, self.reduced.window
        x = np.vstack([window.regressors(held(y), held(v)) for y, v in self._own_records])
        weights = np.concatenate([self.fit.weights[:1], -reduced.denominator[1:], *reduced.taps])
        linear = Gates.single(window.size), weights[:, None], weights[1:, None]
        no_curves = (None,) * (1 + len(self.drivers))
        extent = extent_of(linear[0], x[complete(x)])
        modes = reduced.modes.standardised() if reduced.modes else None
        return Block(self.outputs, self.drivers, window, no_curves, *linear, *extent, modes)

    @property
    def parameters(self) -> int:
        return (len(self.reduced.denominator) + len(self.reduced.hidden)) * (len(self.drivers) + 1)

    def without_fold(self, fold: int) -> Block:
        """The poles and the dead times stay, and with them the shape of the block."""
        means = self._own(self.responses.without_folds[fold])
        target = Target(means, self._own(self.responses.deviations), self.reduced.delays)
        reduced = target.with_poles(self.reduced.denominator, self.reduced.hidden)
        series, white = _unexplained(reduced, self._own_records)
        structure = replace(white, disturbances=self.fit.structure.disturbances)
        fit = ChannelFit.begin(series.without_fold(fold), structure)
        return replace(self, reduced=reduced, fit=fit).block

    def on(self, records: list[Scaled]) -> "RegressionCandidate":
        responses, output = self.responses.on(records), self.outputs[0]
        return self.of(records, responses, output) if responses.dead_times[output] else self

    def sees_more_than(self, rival: Candidate) -> bool:
        return isinstance(rival, SimpleCandidate) and (
            not set(self.drivers) <= set(rival.block.drivers)
            or CLOSER * self.fit.free_run_error < rival.fit.free_run_error
        )

    def step_responses(self, steps: int) -> Array:
        gains = self.reduced.at_rest / (self.reduced.denominator.sum() or 1e-30)
        return np.vstack([self.reduced.step_responses(steps), gains])[:, None]

    def response_errors(self, steps: int) -> Array:
        """The regression's posterior knows nothing of a wandering load, nor of its prior's bias. So
        a jackknife over the folds is added, and how far the reduction departs from it."""
        means = self._own(self.responses.means)
        refits = self._own(np.array(self.responses.without_folds))
        jackknife = (refits - refits.mean(axis=0)) * np.sqrt(1 - 1 / len(refits))
        departure = self.reduced.step_responses(len(means)) - means
        errors = np.vstack([self._own(self.responses.errors), jackknife, departure[None]])
        rows = np.append(np.arange(steps).clip(max=len(means) - 1), -1)
        return errors[:, rows, None]

    def _own(self, responses: Array) -> Array:
        return responses[..., self.outputs[0], self.drivers]

    @property
    def _own_records(self) -> list[Scaled]:
        return selected(self.records, self.outputs, self.drivers)


def _dead_times(means: Array, deviations: Array) -> list[int]:
    """Nothing makes up for too long a one, so each is as short as its doubt allows. But none ends
    over a sample before the output clearly responds to something: MPC would chase a false start."""
    clear = np.where(np.abs(means) > 2 * deviations, np.inf, 0)
    soonest = onsets(means, clear).min() - 1
    return [int(n) for n in onsets(means, 2 * deviations).clip(min=soonest)]


def _with_disturbances(target: Target, records: list[Scaled]) -> tuple[Reduced, ChannelFit]:
    """They pass through the plant's slowest poles, unless they clearly have poles of their own.
    Then all the plant's are hidden, if their unknown start fades early in the record."""
    reduced = target.smallest_model()
    fit = _disturbances_of(reduced, records)
    free = Structure(Numbers(low=-STABLE, high=STABLE)).with_poles(np.array([0.7, 0.3]))
    own = ChannelFit.begin(fit.series, free).refined(ITERATIONS)
    if own.bic < fit.bic - 2 * fit.price - NOTICEABLE * fit.rows:
        poles = np.append(np.roots(reduced.denominator), reduced.hidden)
        other = target.with_poles(own.structure.denominator, poles)
        if other.memory < max(len(y) for y, _ in records) // 4:
            return other, _disturbances_of(other, records)
    return reduced, fit


def _disturbances_of(reduced: Reduced, records: list[Scaled]) -> ChannelFit:
    series, white = _unexplained(reduced, records)

    def fitted(structure: Structure) -> ChannelFit:
        but_poles = np.arange(len(structure.vector)) >= len(structure.reflections)
        return ChannelFit.begin(series, structure).refined(ITERATIONS, free=but_poles)

    plain = fitted(white)
    return min(plain, *map(fitted, colour(plain)), key=lambda fit: fit.bic)


def _unexplained(reduced: Reduced, records: list[Scaled]) -> tuple[Series, Structure]:
    """What the drivers leave of the output, for a channel fit with these poles and no channels."""
    left = []
    for y, v in records:
        filled = np.nan_to_num(held(v))
        changes = fftconvolve(filled - filled[0], reduced.impulses(len(v)), axes=0)[: len(v)]
        driven = changes.sum(axis=1) + reduced.at_rest @ filled[0]
        run = lfilter([0, 1], reduced.denominator, driven)
        gaps = np.convolve(~complete(v), np.ones(1 + reduced.window.depth))[: len(v)] > 0
        gaps[: min(reduced.memory, len(v) // 4)] = True
        left.append((np.where(gaps, np.nan, y[:, 0] - run)[:, None], v[:, :0]))
    return Series.of(left, 0), Structure(Numbers()).with_poles(np.roots(reduced.denominator))
