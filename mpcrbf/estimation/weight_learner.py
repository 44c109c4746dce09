"""The recursive update of one output's weights w, from its innovation e and e's gradient psi:

    s = var(e) + psi P psi',    dw = P psi' e / s,    P <- P - P psi' psi P / s

Its guards: e is limited; P is only ever drawn back toward its prior, so it cannot wind up; and
weights that predict worse than the trained ones retreat to them. The rates are empirical, from
drifts and loads on the three plants in benchmarks/robustness.py.
"""

import math

import numpy as np
from scipy.linalg.blas import dspmv, dspr

from ..codegen.buffers import Buffers, Scalar, state
from ..core.types import Array, Indices

PLANT_CHANGE = 0.5
"""The prior size of a change in the plant, by its effect on an output, in spreads."""
FIRST_SHARE = 0.0005
"""Of that prior, at the start: the trained weights are good until there is evidence otherwise."""
FORGETTING = 5e-4
"""The share by which each informative sample draws P back: a memory of 2,000 of them."""
LARGEST_INNOVATION = 3.0
"""In deviations."""
LEAST_OPENNESS, OPENING, CLOSING = 0.02, 1.08, 0.995
"""P is drawn toward this share of its prior. Each surprising sample raises the share by the second
factor, and any other lowers it by the third. So a load's few surprises can move the weights only a
little, whereas a changed plant, which surprises after every move, can move them far."""
SURPRISING = 2.0
"""In deviations."""
SLOPE_SHARE = 0.01
"""Of a new spare's variance, for its slopes: its first few samples show only a level."""
SCORE_RATE, RETREAT_RATE = 0.02, 0.05


class LearnerBuffers(Buffers):
    covariance: Array = state("triangle")
    """P's upper triangle, by columns, so that unplaced spares, at its end, cost nothing."""
    trained: Array = state("weights")
    """The weights to retreat to. A spare's are zeroed when it is placed anew."""
    adapted_score: Scalar = state()
    trained_score: Scalar = state()
    """Running means of the squared normalised innovation, with each set of weights."""
    openness: Scalar = state()
    forgetting_due: Scalar = state()
    """Saved up until it is worth a pass over P."""
    b_when_forgotten: Scalar = state()
    squared_change: Scalar = state()
    """Of the weights from the trained ones."""


class WeightLearner:
    """`weights` is a live view: the network's, as many as `network_prior` has rows, then spares'.

    `gain` is the output's `Noise.gain`.
    """

    def __init__(self, weights: Array, network_prior: Array, gain: float) -> None:
        self._weights, self._gain = weights, gain
        self._network_terms = terms = len(network_prior)
        prior = np.eye(len(weights))
        prior[:terms, :terms] = network_prior
        self._prior = gain**-2 * (PLANT_CHANGE**2 * prior)[np.tril_indices(len(weights))]
        self._diagonal = np.cumsum(np.arange(1, len(weights) + 1)) - 1
        self.buffers = own = LearnerBuffers(triangle=len(self._prior), weights=len(weights))
        own.trained[:] = weights
        own.covariance[:] = FIRST_SHARE * self._prior
        own.adapted_score.value = own.trained_score.value = 1.0
        own.openness.value = LEAST_OPENNESS

    def learn(self, psi: Array, innovation: float, variance: float) -> tuple[Array, float] | None:
        """Update the weights that `psi` covers. Returns their change, and psi P psi'.

        None means that rounding has broken P, which then starts again.
        """
        size, own = len(psi), self.buffers
        direction = dspmv(size, 1.0, own.covariance, psi)
        if not 0 <= (weight_variance := float(direction.dot(psi))) < math.inf:
            own.covariance[:] = FIRST_SHARE * self._prior
            return None
        total = variance + weight_variance
        dspr(size, -1 / total, direction, own.covariance, overwrite_ap=True)
        bound, weights = LARGEST_INNOVATION * math.sqrt(total), self._weights[:size]
        change = direction * (max(-bound, min(innovation, bound)) / total)

        factor = OPENING if innovation**2 > SURPRISING**2 * variance else CLOSING
        own.openness.value = min(max(own.openness.value * factor, LEAST_OPENNESS), 1)
        moved = weights - own.trained[:size]
        with_trained = innovation + float(psi.dot(moved))  # to first order
        for score, error in ((own.adapted_score, innovation), (own.trained_score, with_trained)):
            score.value += SCORE_RATE * (min(error * error / total, 25) - score.value)
        if own.adapted_score.value > 1.5 * own.trained_score.value + 0.5:
            change -= RETREAT_RATE * moved
        weights += change
        own.squared_change.value = moved.dot(moved)
        return change, weight_variance

    def forget(self, size: int, b: float, inside_data: bool) -> None:
        """Draw P toward its prior: slowly always, and faster on evidence that the plant has
        changed, which is innovations that stay large, or a new offset b."""
        own = self.buffers
        new_offset = (b - own.b_when_forgotten.value) * self._gain / PLANT_CHANGE
        own.forgetting_due.value += FORGETTING + 2e-3 * max(own.adapted_score.value - 2, 0)
        share = min(own.forgetting_due.value + 0.1 * new_offset * new_offset, 0.5)
        if share < 0.01:
            return
        if inside_data:
            used = slice(self._diagonal[size - 1] + 1)
            target = own.openness.value * self._prior[used]
            own.covariance[used] += share * (target - own.covariance[used])
        else:
            spares = self._diagonal[self._network_terms : size]
            own.covariance[spares] = np.maximum(own.covariance[spares], share * self._prior[spares])
        own.forgetting_due.value, own.b_when_forgotten.value = 0.0, b

    def restart_terms(self, terms: Indices, width: float) -> None:
        """For a spare that was just placed: zero weights, as uncertain as a change of plant."""
        covariance, (rows, columns) = self.buffers.covariance, np.tril_indices(len(self._weights))
        self._weights[terms] = self.buffers.trained[terms] = 0.0
        covariance[np.isin(rows, terms) | np.isin(columns, terms)] = 0.0
        shares = np.append(1, np.full(len(terms) - 1, SLOPE_SHARE))
        covariance[self._diagonal[terms]] = shares * (PLANT_CHANGE * width / self._gain) ** 2
