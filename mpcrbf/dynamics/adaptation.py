"""Adapting a model's linear weights online, beside the state estimator.

This is a recursive prediction-error method. Psi is how the estimate z depends on the weights, taken
through the filter itself, so noisy windows do not bias it as they do plain recursive least squares:

    Psi <- F Psi + df/dw,     psi = C Psi,     Psi <- Psi - K psi
    dw = P psi' e / s,        P <- P - P psi' psi P / s,        s = var(e) + psi P psi'

The guards: nothing is learned at rest or from a doubtful sample; e is limited; P is only ever drawn
back toward its prior, so it cannot wind up; and weights that predict worse than the trained ones
are drawn back to them.
"""

import functools
from dataclasses import replace

import casadi as ca
import numpy as np

from ..core.compiler import Library
from ..core.kernel import Kernels, function
from ..core.types import Array
from ..networks.basis import Gates
from .estimator import Estimator
from .model import Model
from .reserves import REACH, Reserves

CHANGE, LOCAL_SHARE, NEW_REGION = 0.5, 1.0, 0.5
"""Prior sizes of a change in the plant, by its effect on an output, in spreads."""
FIRST_DOUBT, FORGETTING = 0.002, 5e-4
LARGEST_ERROR, INSIDE = 3.0, 0.5
SETTLING_STEPS, TRUST_STEPS = 2, 12
SCORE_RATE, RETREAT = 0.02, 0.05


def adaptable(model: object) -> Model:
    """The same model with its reserves, so that learning never changes its equations."""
    if not isinstance(model, Model) or model.physics:
        raise TypeError("Online learning needs a model from `identify`, without `physics`.")
    return model.with_reserves


class AdaptiveEstimator(Estimator):
    """`arrays["drift"]` is how far the weights have moved, as a share of their size."""

    def __init__(self, source: object) -> None:
        from scipy.linalg.blas import dger

        self._trained = model = adaptable(source)
        super().__init__(model.system, learning=True)
        self._rank_one, core, arrays = dger, model.recurrence, self.arrays
        self._numbers = core.record.views(arrays["theta"])
        outputs, count = len(model.y), len(self._numbers.sharpness)
        self._weights = self._numbers.weights.reshape(outputs, -1)
        self._anchor = self._weights.copy()
        self._size = np.linalg.norm(self._anchor) + 1e-12
        self._prior, self._scales = _prior(model), model.noise.gain**-2
        self._covariances = arrays["weight_covariances"] = (
            FIRST_DOUBT * self._scales[:, None, None] * self._prior
        )
        self._scores = arrays["scores"] = np.ones((outputs, 2))
        self._opened_at, self._owed = arrays["opened_at"], arrays["owed"] = np.zeros((2, outputs))
        self._home, self._split = arrays.setdefault("home", np.zeros(outputs)), len(core.weights)
        self._visits = arrays["visits"] = np.zeros(count + 1)
        self._drift, self._doubt = arrays["drift"], arrays["doubt"] = np.zeros(1), np.zeros(outputs)
        self.seen = arrays["seen"] = np.array([core.low, core.high])
        self.tracker = Kernels(
            _library(core.equations.estimated, outputs, self._weights.shape[1]), arrays
        )
        self._estimated, self._signals = core.equations.estimated, arrays["lesson"].data
        self._next_effects = arrays["next_effects"].reshape(-1, outputs, self._weights.shape[1])
        self._psi = arrays["psi"].reshape(outputs, -1)
        self._effects = arrays["effects"].reshape(-1, outputs, self._weights.shape[1])

    @property
    def model(self) -> Model:
        """The model so far, with the present disturbance as part of it."""
        model, n = self._trained, self._numbers
        core, split = model.recurrence, len(model.recurrence.weights)
        weights = self._weights.T.copy()
        spare = Reserves(
            n.centres.reshape(len(n.sharpness), -1).copy(),
            n.sharpness.copy(),
            n.trusted.copy(),
            weights[split:],
        )
        core = replace(
            core, weights=weights[:split], reserves=spare, offset=core.offset + self.belief.b
        )
        return replace(model, recurrence=core)

    def reset(self, at_rest: bool = True) -> None:
        super().reset(at_rest)
        self._effects[:] = 0.0
        self._opened_at[:] = self._home[:] = self.belief.b

    def update(self, learn: bool = True) -> None:
        super().update()
        self.tracker.calls[0]()
        self._effects[:] = self._next_effects
        signals = self._signals
        if learn and signals[0] > 1:
            self._explore()
        else:
            self._visits[-1] = 0
        if signals[-1] < INSIDE:
            self._localise()
        else:
            self._home[:] = self.belief.b
        self._doubt[:] = 0
        for i in range(len(self._weights)):
            if learn and signals[1 + 3 * i]:
                self._learn(i, signals[2 + 3 * i], signals[3 + 3 * i])

    def _learn(self, i: int, error: float, variance: float) -> None:
        psi, covariance, weights = self._psi[i], self._covariances[i], self._weights[i]
        self._reopen(i)
        direction = covariance @ psi
        doubt = float(direction @ psi)
        if not 0 <= doubt < np.inf:
            self._effects[:], covariance[:] = 0.0, FIRST_DOUBT * self._scales[i] * self._prior
            return
        total, self._doubt[i] = variance + doubt, doubt
        bound = LARGEST_ERROR * total**0.5
        change = direction * (max(-bound, min(error, bound)) / total)
        self._rank_one(-1 / total, direction, direction, a=covariance.T, overwrite_a=True)

        # To first order, the trained weights' error would have been this much larger.
        moved, scores = weights - self._anchor[i], self._scores[i]
        errors = error, error + float(psi @ moved)
        scores += SCORE_RATE * (np.minimum(np.square(errors) / total, 25) - scores)
        if scores[0] > 1.5 * scores[1] + 0.5:
            change -= RETREAT * moved
        weights += change
        shift = self._effects[:, i] @ change
        self.belief.x[: self._estimated] += shift[: self._estimated]
        self.belief.b[:] += shift[self._estimated :]
        self._drift[0] = np.linalg.norm(self._weights - self._anchor) / self._size

    def _localise(self) -> None:
        """Outside the data, a new disturbance is taken for the model's local error, and moved
        into the reserves there, so that it does not follow the plant back."""
        terms = self.arrays["features"][self._split :]
        if (size := terms @ terms) > 0.1:
            self._weights[:, self._split :] += np.outer((self.belief.b - self._home) / size, terms)
            self.belief.b[:] = self._home

    def _reopen(self, i: int) -> None:
        """A new offset, or errors that stay large, are evidence that the plant has changed."""
        offset = (self.belief.b[i] - self._opened_at[i]) ** 2 / self._scales[i] / CHANGE**2
        self._owed[i] += FORGETTING + 2e-3 * max(self._scores[i, 0] - 2, 0)
        if (share := self._owed[i] + 0.1 * offset) > 0.01:
            share = min(share, 0.5)
            covariance, prior = self._covariances[i], share * self._scales[i] * self._prior
            if self._signals[-1] < INSIDE:
                at = np.arange(self._split, len(prior))
                covariance[at, at] = np.maximum(covariance[at, at], prior[at, at])
            else:
                covariance[:] = (1 - share) * covariance + prior
            self._owed[i], self._opened_at[i] = 0.0, self.belief.b[i]

    def _explore(self) -> None:
        """Count a visit to the reserve that answers for this novel window, or place one."""
        n, x, visits = self._numbers, self.arrays["window"], self._visits
        centres, placed = n.centres.reshape(len(n.sharpness), -1), n.sharpness > 0
        distances = np.where(placed, ((x - centres) ** 2).mean(axis=1) ** 0.5 * n.sharpness, np.inf)
        nearest = int(distances.argmin())
        if distances[nearest] < REACH:
            visits[nearest] += 1
            visits[-1], n.trusted[nearest] = 0, visits[nearest] >= TRUST_STEPS
            self.seen[:] = np.minimum(self.seen[0], x), np.maximum(self.seen[1], x)
            return
        visits[-1] += 1
        # Once all are placed, only a long stay is worth giving up the least visited one.
        if visits[-1] >= (TRUST_STEPS if placed.all() else SETTLING_STEPS):
            self._place(int(np.where(placed, visits[:-1], -1).argmin()), x)

    def _place(self, r: int, x: Array) -> None:
        n, terms = self._numbers, len(x) + 1
        at = np.arange(terms) + self._weights.shape[1] - (len(n.sharpness) - r) * terms
        # Farther from the data, its spreads say less, and a reserve must cover more.
        n.centres.reshape(-1, len(x))[r], n.sharpness[r] = (
            x,
            1 / max(0.7, 0.25 * np.mean(x**2) ** 0.5),
        )
        n.trusted[r] = self._visits[r] = self._weights[:, at] = self._anchor[:, at] = 0.0
        self._effects[..., at] = self._covariances[:, at] = self._covariances[:, :, at] = 0.0
        self._covariances[:, at, at] = self._scales[:, None] * (NEW_REGION / n.sharpness[r]) ** 2


def _prior(model: Model) -> Array:
    """Changes are of like size in each direction that the windows take, and mostly shared."""
    from scipy.linalg import block_diag

    core, size = model.recurrence, model.window.size
    inputs = model.mixture.marginal(np.arange(size))
    means = np.column_stack([np.ones(len(inputs)), inputs.means])
    moments = (inputs.shares * means.T) @ means
    moments[1:, 1:] += np.tensordot(inputs.shares, inputs.covariances, axes=1)
    whitening = np.linalg.inv(moments + 0.01 * np.eye(size + 1)) / (size + 1)
    network: Array = np.eye(len(core.weights))
    if isinstance(core.basis, Gates) and core.basis.local_linear:
        network = np.kron(1 + LOCAL_SHARE * np.eye(len(core.basis)), whitening)
    spare = np.eye(len(core.record.views(core.theta).sharpness) * (size + 1))
    return np.asarray(CHANGE**2 * block_diag(network, spare))


@functools.lru_cache(maxsize=32)
def _library(estimated: int, outputs: int, features: int) -> Library:
    """One step of Psi, stored transposed. Each output learns from its own error."""
    size = estimated + outputs
    shapes = {
        "effects": (outputs * features, size),
        "features": (features, 1),
        "transition": (size, size),
    }
    shapes |= {"observation": (outputs, size), "filter_gain": (size, outputs)}
    inputs = {name: ca.MX.sym(name, *shape) for name, shape in shapes.items()}
    effects, phi, transition, observation, gain = inputs.values()
    entry = ca.vertcat(transition[:estimated, estimated:], ca.MX.zeros(outputs, outputs))
    predicted = effects @ transition.T + ca.vertcat(*(phi @ entry[:, i].T for i in range(outputs)))
    psi = predicted @ observation.T
    own = ca.horzcat(*(psi[i * features : (i + 1) * features, i] for i in range(outputs)))
    return Library(
        [function("track", inputs, {"next_effects": predicted - psi @ gain.T, "psi": own})]
    )
