"""The recursive update of each output's weights w, from its innovation e and e's gradient psi:

    s = var(e) + psi P psi',    dw = P psi' e / s,    P <- P - P psi' psi P / s

Its guards: e is limited; P is only ever drawn back toward its prior, so it cannot wind up; and
weights that predict worse than the trained ones retreat to them. The rates are empirical, from
drifts and loads on the three plants in benchmarks/robustness.py.
"""

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, parameter, state
from ..codegen.expressions import all_of, any_of, clip, finite, positive
from ..codegen.statements import Assign, Body, Results, When, With, on_matrices
from ..core.types import Array, Expr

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
    """Each output has a row, which is a column to the rules."""

    load_gain: Array = parameter("outputs")
    """`Noise.gain`."""
    prior: Array = parameter("outputs", "triangle")
    covariance: Array = state("outputs", "triangle")
    """P's upper triangle, by columns."""
    trained: Array = state("outputs", "weights")
    """The weights to retreat to. A spare's are zeroed when it is placed anew."""
    adapted_score: Array = state("outputs")
    trained_score: Array = state("outputs")
    """Running means of the squared normalised innovation, with each set of weights."""
    openness: Array = state("outputs")
    forgetting_due: Array = state("outputs")
    """Saved up until it is worth a pass over P."""
    b_when_forgotten: Array = state("outputs")


def learner_buffers(weights: Array, network_priors: Array, gain: Array) -> LearnerBuffers:
    """Each output's weights are the network's, as many as its prior has rows, then the spares'."""
    (outputs, size), terms = weights.shape, network_priors.shape[1]
    priors, (rows, columns) = np.tile(np.eye(size), (outputs, 1, 1)), np.tril_indices(size)
    priors[:, :terms, :terms] = network_priors
    own = LearnerBuffers(outputs=outputs, triangle=len(rows), weights=size)
    own.prior[:] = (PLANT_CHANGE / gain[:, None]) ** 2 * priors[:, rows, columns]
    own.load_gain[:], own.trained[:], own.covariance[:] = gain, weights, FIRST_SHARE * own.prior
    own.adapted_score[:], own.trained_score[:], own.openness[:] = 1.0, 1.0, LEAST_OPENNESS
    return own


def forget(network_terms: int) -> Body:
    """Draw P toward its prior: slowly always, and faster on evidence that the plant has changed,
    which is innovations that stay large, or a new offset b."""
    return [_forgetting_shares, When("forgetting", With(_draw_toward_prior, network_terms))]


def learn() -> Body:
    """Update `weights` from `psi`, for the outputs that are `learning`, and write their `change`.

    If rounding has broken P, `sound` is 0, and P starts again."""
    update = When("sound", _correct, _score, _shrink, otherwise=[_start_again, Assign(change=0)])
    return [_directions, update]


@on_matrices
def restart_spare(
    terms_each: int,
    new_spare: Expr,
    new_width: Expr,
    weights: Expr,
    trained: Expr,
    covariance: Expr,
    load_gain: Expr,
) -> Results:
    """For a spare that was just placed: zero weights, as uncertain as a change of plant."""
    size, own_shares = weights.size1(), ca.DM([1] + [SLOPE_SHARE] * (terms_each - 1))
    shares = ca.vec(own_shares @ new_spare.T)
    shares = ca.vertcat(ca.DM.zeros(size - shares.numel()), shares)
    kept = shares == 0
    covariance = covariance * _packed(ca.rank1(ca.MX.zeros(ca.Sparsity.upper(size)), 1, kept, kept))
    covariance[_diagonal(size), :] += shares @ (PLANT_CHANGE * new_width / load_gain.T) ** 2
    by_output = ca.repmat(kept, 1, weights.size2())
    results = {"weights": weights * by_output, "trained": trained * by_output}
    return results | {"covariance": covariance, "kept_weights": ca.vec(by_output)}


def _forgetting_shares(
    learning: Expr,
    b: Expr,
    b_when_forgotten: Expr,
    load_gain: Expr,
    forgetting_due: Expr,
    adapted_score: Expr,
) -> Results:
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
def _draw_toward_prior(
    network_terms: int,
    covariance: Expr,
    prior: Expr,
    psi: Expr,
    shares: Expr,
    openness: Expr,
    inside: Expr,
) -> Results:
    """Outside the data, only the spares' variances grow."""
    spares, columns = _diagonal(psi.size1())[network_terms:], []
    for i, (now, first) in enumerate(zip(*map(ca.horzsplit, (covariance, prior)), strict=True)):
        share, outside = inside * shares[i], (1 - inside) * shares[i]
        drawn = (1 - share) * now + share * openness[i] * first
        drawn[spares] = ca.fmax(drawn[spares], outside * first[spares])
        columns.append(drawn)
    return {"covariance": ca.horzcat(*columns)}


@on_matrices
def _directions(covariance: Expr, psi: Expr, learning: Expr, innovation_variance: Expr) -> Results:
    size, directions = psi.size1(), []
    for i, (packed, slope) in enumerate(zip(*map(ca.horzsplit, (covariance, psi)), strict=True)):
        upper = ca.sparsity_cast(packed, ca.Sparsity.upper(size))
        whole = upper @ slope + (slope.T @ upper).T - packed[_diagonal(size)] * slope
        directions.append(learning[i] * whole)
    variance = ca.sum1(ca.horzcat(*directions) * psi).T
    sound = all_of((variance >= 0) * finite(variance))
    return {
        "direction": ca.horzcat(*directions),
        "weight_variance": ca.if_else(sound, variance, 0),
        "total_variance": innovation_variance + variance,
        "sound": sound,
    }


def _correct(
    direction: Expr,
    total_variance: Expr,
    innovation: Expr,
    learning: Expr,
    weights: Expr,
    trained: Expr,
    psi: Expr,
) -> Results:
    bound, error = LARGEST_INNOVATION * ca.sqrt(total_variance), ca.if_else(learning, innovation, 0)
    with_trained = error + ca.sum1(psi * (weights - trained)).T  # to first order
    change = direction @ ca.diag(clip(error, -bound, bound) / total_variance)
    return {"change": change, "errors": ca.horzcat(error, with_trained)}


def _score(
    errors: Expr,
    change: Expr,
    learning: Expr,
    innovation_variance: Expr,
    total_variance: Expr,
    openness: Expr,
    adapted_score: Expr,
    trained_score: Expr,
    weights: Expr,
    trained: Expr,
) -> Results:
    adapted_score, trained_score = (
        score + learning * SCORE_RATE * (ca.fmin(errors[:, i] ** 2 / total_variance, 25) - score)
        for i, score in enumerate((adapted_score, trained_score))
    )
    retreat = learning * RETREAT_RATE * (adapted_score > 1.5 * trained_score + 0.5)
    change = change - (weights - trained) @ ca.diag(retreat)
    factor = ca.if_else(errors[:, 0] ** 2 > SURPRISING**2 * innovation_variance, OPENING, CLOSING)
    return {
        "change": change,
        "weights": weights + change,
        "adapted_score": adapted_score,
        "trained_score": trained_score,
        "openness": ca.if_else(learning, clip(openness * factor, LEAST_OPENNESS, 1), openness),
    }


@on_matrices
def _shrink(covariance: Expr, direction: Expr, total_variance: Expr) -> Results:
    upper, columns = ca.Sparsity.upper(direction.size1()), []
    for i, (packed, along) in enumerate(
        zip(*map(ca.horzsplit, (covariance, direction)), strict=True)
    ):
        matrix = ca.sparsity_cast(packed, upper)
        columns.append(_packed(ca.rank1(matrix, -1 / total_variance[i], along, along)))
    return {"covariance": ca.horzcat(*columns)}


@on_matrices
def _start_again(prior: Expr) -> Results:
    return {"covariance": FIRST_SHARE * prior}


def _packed(upper: Expr) -> Expr:
    return ca.sparsity_cast(upper, ca.Sparsity.dense(upper.nnz(), 1))


def _diagonal(size: int) -> list[int]:
    """Where it stands in a packed triangle."""
    return [column * (column + 3) // 2 for column in range(size)]
