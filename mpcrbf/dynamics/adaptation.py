"""Adapting a model's linear weights online, beside the state estimator.

This is a recursive prediction-error method. Psi is how the estimate z depends on the weights, taken
through the filter itself, so noisy windows do not bias it as they do plain recursive least squares:

    Psi <- F Psi + df/dw,     psi = C Psi,     Psi <- Psi - K psi
    dw = P psi' e / s,        P <- P - P psi' psi P / s,        s = var(e) + psi P psi'

Each output learns from its own error. The guards: nothing is learned at rest or from a doubtful
sample; e is limited; P is only ever drawn back toward its prior, so it cannot wind up; and weights
that predict worse than the trained ones are drawn back to them.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag
from scipy.linalg.blas import dspmv, dspr

from ..core.types import Array
from ..networks.basis import Gates
from .estimator import Estimator
from .model import Model
from .reserves import Placement

CHANGE, NEW_REGION = 0.5, 0.5
"""Prior sizes of a change in the plant, by its effect on an output, in spreads."""
FIRST_DOUBT, FORGETTING = 0.002, 5e-4
LARGEST_ERROR, INSIDE = 3.0, 0.5
SCORE_RATE, RETREAT = 0.02, 0.05
# What is kept for each output: running squared errors of the adapted and the trained weights, the
# forgetting not yet applied, b when it last was, and the squared distance from the trained weights.
ADAPTED, TRAINED, OWED, OPENED_AT, MOVED = range(5)


class AdaptiveEstimator(Estimator):
    """Each P is a packed upper triangle, so the reserves not yet placed, at its end, cost nothing.

    `arrays["drift"]` is how far the weights have moved, as a share of their size.
    """

    def __init__(self, source: object) -> None:
        if not isinstance(source, Model) or source.physics:
            raise TypeError("Online learning needs a model from `identify`, without `physics`.")
        self._trained = model = source.with_reserves
        super().__init__(model.system, learning=True)
        core, arrays, outputs = model.recurrence, self.arrays, len(model.y)
        numbers = core.record.views(arrays["theta"])
        self._weights = numbers.weights.reshape(outputs, -1)
        self._anchor, self._split = self._weights.copy(), len(core.weights)
        self._size = float(np.vdot(self._anchor, self._anchor)) + 1e-24
        self._estimated, features = core.equations.estimated, self._weights.shape[1]
        self._priors = np.outer(
            model.noise.gain**-2, _prior(model, features)[np.tril_indices(features)]
        )
        self._diagonal = np.cumsum(np.arange(1, features + 1)) - 1
        self._covariances = arrays["weight_covariances"] = FIRST_DOUBT * self._priors
        self._effects = arrays["effects"] = np.zeros(
            (self._estimated + outputs, outputs * features)
        )
        self._by_output = self._effects.reshape(-1, outputs, features)
        self._home = arrays["home"] = np.zeros(outputs)
        self._drift, self._doubt = arrays["drift"], arrays["doubt"] = np.zeros(1), np.zeros(outputs)
        arrays["ledger"] = np.tile([1.0, 1.0, 0, 0, 0], (outputs, 1))
        self._ledgers, self._signals = [row.data for row in arrays["ledger"]], arrays["lesson"].data
        self._placement = Placement(numbers, np.array([core.low, core.high]), arrays)
        self._placed = arrays["reserves_placed"] = np.array([self._placement.terms_in_use], float)
        self._matrices = [
            arrays[name].reshape(shape).T
            for name, shape in (
                ("transition", (len(self._effects), -1)),
                ("observation", (-1, outputs)),
                ("filter_gain", (outputs, -1)),
            )
        ]
        self._newest = [core.slots.index((i, 0)) for i in range(outputs)]

    @property
    def model(self) -> Model:
        """The model so far, with the present disturbance as part of it."""
        core, (weights, spare) = (
            self._trained.recurrence,
            np.split(self._weights.T.copy(), [self._split]),
        )
        reserves = self._placement.reserves(spare)
        core = replace(core, weights=weights, reserves=reserves, offset=core.offset + self.belief.b)
        return replace(self._trained, recurrence=core)

    def reset(self, at_rest: bool = True) -> None:
        super().reset(at_rest)
        self._effects[:] = 0.0
        self.arrays["ledger"][:, OPENED_AT] = self._home[:] = self.belief.b

    def update(self, learn: bool = True) -> None:
        super().update()
        (transition, observation, gain), signals = self._matrices, self._signals
        self._effects[:] = transition @ self._effects
        for i, row in enumerate(self._newest):
            self._by_output[row, i] += self.arrays["features"]
        psi = observation @ self._effects
        self._effects -= gain @ psi
        if (placed := self._placement.visit(learn and signals[0] > 1)) is not None:
            self._open_reserve(*placed)
        if signals[-1] < INSIDE:
            self._localise()
        else:
            self._home[:] = self.belief.b
        features = self._weights.shape[1]
        for i, own in enumerate(psi):
            self._doubt[i] = 0.0
            if learn and signals[1 + 3 * i]:
                self._learn(
                    i,
                    own[i * features :][: self._split + int(self._placed[0])],
                    signals[2 + 3 * i],
                    signals[3 + 3 * i],
                )

    def _learn(self, i: int, psi: Array, error: float, variance: float) -> None:
        size, covariance, ledger = len(psi), self._covariances[i], self._ledgers[i]
        self._reopen(i, size)
        direction = dspmv(size, 1.0, covariance, psi)
        if not 0 <= (doubt := float(direction.dot(psi))) < math.inf:
            self._effects[:], covariance[:] = 0.0, FIRST_DOUBT * self._priors[i]
            return
        total, self._doubt[i] = variance + doubt, doubt
        dspr(size, -1 / total, direction, covariance, overwrite_ap=True)
        bound, weights = LARGEST_ERROR * math.sqrt(total), self._weights[i, :size]
        change = direction * (max(-bound, min(error, bound)) / total)

        # To first order, the trained weights' error would have been larger by psi @ moved.
        moved = weights - self._anchor[i, :size]
        for score, e in ((ADAPTED, error), (TRAINED, error + float(psi.dot(moved)))):
            ledger[score] += SCORE_RATE * (min(e * e / total, 25) - ledger[score])
        if ledger[ADAPTED] > 1.5 * ledger[TRAINED] + 0.5:
            change -= RETREAT * moved
        weights += change
        shift = self._by_output[:, i, :size] @ change
        self.belief.x[: self._estimated] += shift[: self._estimated]
        self.belief.b[:] += shift[self._estimated :]
        ledger[MOVED] = moved.dot(moved)
        self._drift[0] = math.sqrt(sum(each[MOVED] for each in self._ledgers) / self._size)

    def _reopen(self, i: int, size: int) -> None:
        """A new offset, or errors that stay large, are evidence that the plant has changed."""
        ledger, b = self._ledgers[i], float(self.belief.b[i])
        offset = (b - ledger[OPENED_AT]) * float(self.system.noise.gain[i]) / CHANGE
        ledger[OWED] += FORGETTING + 2e-3 * max(ledger[ADAPTED] - 2, 0)
        if (share := min(ledger[OWED] + 0.1 * offset * offset, 0.5)) < 0.01:
            return
        covariance, prior = self._covariances[i], self._priors[i]
        if self._signals[-1] < INSIDE:
            at = self._diagonal[self._split : size]
            covariance[at] = np.maximum(covariance[at], share * prior[at])
        else:
            used = slice(self._diagonal[size - 1] + 1)
            covariance[used] += share * (prior[used] - covariance[used])
        ledger[OWED], ledger[OPENED_AT] = 0.0, b

    def _localise(self) -> None:
        """Outside the data, a new disturbance is taken for the model's local error, and moved
        into the reserves there, so that it does not follow the plant back."""
        terms = self.arrays["features"][self._split :]
        if (size := terms @ terms) > 0.1:
            self._weights[:, self._split :] += np.outer((self.belief.b - self._home) / size, terms)
            self.belief.b[:] = self._home

    def _open_reserve(self, terms: range, width: float) -> None:
        at = self._split + np.array(terms)
        rows, columns = np.tril_indices(self._weights.shape[1])
        self._weights[:, at] = self._anchor[:, at] = self._by_output[..., at] = 0.0
        self._covariances[:, np.isin(rows, at) | np.isin(columns, at)] = 0.0
        self._covariances[:, self._diagonal[at]] = (
            NEW_REGION * width / self.system.noise.gain[:, None]
        ) ** 2
        self._placed[0] = self._placement.terms_in_use


def _prior(model: Model, features: int) -> Array:
    """Changes are alike in size in each direction that the windows take, and half shared."""
    core, size = model.recurrence, model.window.size
    inputs = model.mixture.marginal(np.arange(size))
    means = np.column_stack([np.ones(len(inputs)), inputs.means])
    moments = (inputs.shares * means.T) @ means
    moments[1:, 1:] += np.tensordot(inputs.shares, inputs.covariances, axes=1)
    whitening = np.linalg.inv(moments + 0.01 * np.eye(size + 1)) / (size + 1)
    network: Array = np.eye(len(core.weights))
    if isinstance(core.basis, Gates) and core.basis.local_linear:
        network = np.kron(1 + np.eye(len(core.basis)), whitening)
    return np.asarray(CHANGE**2 * block_diag(network, np.eye(features - len(network))))
