"""The recursive update of each output's weights w, from its innovation e and e's gradient psi:

    s = var(e) + psi P psi',    dw = P psi' e / s,    P <- P - P psi' psi P / s

Its guards: e is limited; P is only ever drawn back toward its prior, so it cannot wind up; and
weights that predict worse than the trained ones retreat to them. The rates are empirical, from
drifts and loads on the three plants in benchmarks/robustness.py.
"""

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, parameter, state
from ..codegen.expressions import all_of, any_of, clip, column_products, finite, positive
from ..codegen.statements import Assign, Body, Results, When, With, on_matrices
from ..core.types import Array, Expr
from .weight_covariance import Covariance

PLANT_CHANGE = 0.5
"""The prior size of a change in the plant, by its effect on an output, in spreads."""
FORGETTING = 5e-4
"""The share by which each informative sample draws P back: a memory of 2,000 of them."""
LARGEST_INNOVATION = 3.0
"""In deviations."""
LEAST_OPENNESS, OPENING, CLOSING = 0.02, 1.08, 0.995
"""P is drawn toward this share of its prior. Each large innovation raises the share by the second
factor, and any other lowers it by the third. So a load, which causes a few, can move the weights
only a little, whereas a changed plant, which causes some after every move, can move them far."""
LARGE_INNOVATION = 2.0
"""In deviations."""
SLOPE_SHARE = 0.01
"""Of a new spare's variance, for its slopes: its first few samples show only a level."""
SCORE_RATE, RETREAT_RATE = 0.02, 0.05


class LearnerBuffers(Buffers):
    """Each output has a row, which is a column to the rules."""

    load_gain: Array = parameter("outputs")
    """`Noise.gain`."""
    trained: Array = state("outputs", "weights")
    """The weights to retreat to. A spare's are zeroed when it is placed anew."""
    adapted_score: Array = state("outputs")
    trained_score: Array = state("outputs")
    """Running means of the squared normalised innovation, with each set of weights."""
    openness: Array = state("outputs")
    forgetting_due: Array = state("outputs")
    """Saved up until it is worth a pass over P."""
    b_when_forgotten: Array = state("outputs")


def learner_buffers(weights: Array, network_priors: Array, gain: Array) -> list[Buffers]:
    """Each output's weights are the network's, as many as its prior has rows, then the spares'."""
    outputs, size = weights.shape
    own = LearnerBuffers(outputs=outputs, weights=size)
    own.load_gain[:] = gain
    own.trained[:] = weights
    own.adapted_score[:] = own.trained_score[:] = 1.0
    own.openness[:] = LEAST_OPENNESS

    terms = network_priors.shape[1]
    priors = np.tile(np.eye(size), (outputs, 1, 1))
    priors[:, :terms, :terms] = network_priors
    priors *= (PLANT_CHANGE / gain[:, None, None]) ** 2
    return [own, Covariance(outputs, terms, size).buffers(priors)]


def learn(covariance: Covariance) -> Body:
    """Forget a little, and `correct`."""
    forget = When("forgetting", *covariance.forget("shares", "openness", "inside"))
    return [_forgetting_shares, forget, *correct(covariance)]


def correct(covariance: Covariance) -> Body:
    """Update `weights` from `psi`, for the outputs that are `learning`, and write their `change`.

    If rounding has broken P, `sound` is 0, and P starts again."""
    update = [_errors, _score, _move_weights, *covariance.subtract_square("shrinkage")]
    start_again = [*covariance.start_again(), Assign(change=0)]
    return [
        *covariance.times("psi", product="direction"),
        _variances,
        When("sound", *update, otherwise=start_again),
    ]


def restart_spare(covariance: Covariance, terms_each: int) -> Body:
    """For a spare that was just placed: zero weights, as uncertain as a change of plant."""
    return [With(_clear_spare, terms_each), *covariance.restart_weights("kept", "new_variances")]


@on_matrices
def _clear_spare(
    terms_each: int, new_spare: Expr, new_width: Expr, weights: Expr, trained: Expr, load_gain: Expr
) -> Results:
    shares = ca.vec(ca.DM([1] + [SLOPE_SHARE] * (terms_each - 1)) @ new_spare.T)
    shares = ca.vertcat(ca.DM.zeros(weights.size1() - shares.numel()), shares)
    kept = ca.repmat(shares == 0, 1, weights.size2())
    return {
        "weights": weights * kept,
        "trained": trained * kept,
        "kept": kept,
        "new_variances": shares @ (PLANT_CHANGE * new_width / load_gain.T) ** 2,
    }


def _forgetting_shares(
    learning: Expr,
    b: Expr,
    b_when_forgotten: Expr,
    load_gain: Expr,
    forgetting_due: Expr,
    adapted_score: Expr,
) -> Results:
    """Slowly always, and faster on evidence that the plant has changed, which is innovations that
    stay large, or a new offset b."""
    new_offset = (b - b_when_forgotten) * load_gain / PLANT_CHANGE
    due = forgetting_due + learning * (FORGETTING + 2e-3 * positive(adapted_score - 2))
    share = ca.fmin(due + 0.1 * new_offset**2, 0.5)
    now = learning * (share >= 0.01)
    return {
        "forgetting": any_of(now),
        "shares": now * share,
        "forgetting_due": (1 - now) * due,
        "b_when_forgotten": ca.if_else(now, b, b_when_forgotten),
    }


@on_matrices
def _variances(direction: Expr, psi: Expr, learning: Expr, innovation_variance: Expr) -> Results:
    direction = direction @ ca.diag(learning)
    variance = column_products(direction, psi)
    sound = all_of((variance >= 0) * finite(variance))
    return {
        "direction": direction,
        "weight_variance": ca.if_else(sound, variance, 0),
        "total_variance": innovation_variance + variance,
        "sound": sound,
    }


@on_matrices
def _errors(innovation: Expr, learning: Expr, weights: Expr, trained: Expr, psi: Expr) -> Results:
    """The innovation, and to first order what it would have been with the trained weights."""
    error = ca.if_else(learning, innovation, 0)
    return {"error": error, "trained_error": error + column_products(psi, weights - trained)}


def _score(
    error: Expr,
    trained_error: Expr,
    learning: Expr,
    innovation_variance: Expr,
    total_variance: Expr,
    openness: Expr,
    adapted_score: Expr,
    trained_score: Expr,
) -> Results:
    def running_mean(score: Expr, error: Expr) -> Expr:
        return score + learning * SCORE_RATE * (ca.fmin(error**2 / total_variance, 25) - score)

    adapted_score = running_mean(adapted_score, error)
    trained_score = running_mean(trained_score, trained_error)
    bound = LARGEST_INNOVATION * ca.sqrt(total_variance)
    factor = ca.if_else(error**2 > LARGE_INNOVATION**2 * innovation_variance, OPENING, CLOSING)
    return {
        "step_lengths": clip(error, -bound, bound) / total_variance,
        "retreat": learning * RETREAT_RATE * (adapted_score > 1.5 * trained_score + 0.5),
        "adapted_score": adapted_score,
        "trained_score": trained_score,
        "openness": ca.if_else(learning, clip(openness * factor, LEAST_OPENNESS, 1), openness),
    }


@on_matrices
def _move_weights(
    direction: Expr,
    total_variance: Expr,
    step_lengths: Expr,
    retreat: Expr,
    weights: Expr,
    trained: Expr,
) -> Results:
    change = direction @ ca.diag(step_lengths) - (weights - trained) @ ca.diag(retreat)
    shrinkage = direction @ ca.diag(1 / ca.sqrt(total_variance))
    return {"change": change, "weights": weights + change, "shrinkage": shrinkage}
