"""The recursive update of each output's weights w, from its innovation e and e's gradient psi:

    s = var(e) + psi P psi',    dw = P psi' e / s,    P <- P - P psi' psi P / s

Its guards: e is limited; P is only ever drawn back toward its prior, so it cannot wind up; and
weights that predict worse than the trained ones retreat to them. The rates are empirical, from
drifts and loads on the three plants in benchmarks/robustness.py.
"""

import math
from typing import NamedTuple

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
    network_covariance: Array = state("outputs", "network_part")
    spare_covariance: Array = state("outputs", "spare_part")
    """P's upper triangle, by columns. The spares' are left alone until one is placed."""
    network_prior: Array = parameter("outputs", "network_part")
    spare_prior: Array = parameter("outputs", "spare_part")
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
    packed, split = (PLANT_CHANGE / gain[:, None]) ** 2 * priors[:, rows, columns], _triangle(terms)
    own = LearnerBuffers(
        outputs=outputs, weights=size, network_part=split, spare_part=len(rows) - split
    )
    own.network_prior[:], own.spare_prior[:] = np.hsplit(packed, [split])
    own.network_covariance[:], own.spare_covariance[:] = np.hsplit(FIRST_SHARE * packed, [split])
    own.load_gain[:], own.trained[:] = gain, weights
    own.adapted_score[:], own.trained_score[:], own.openness[:] = 1.0, 1.0, LEAST_OPENNESS
    return own


def learn(with_spares: bool) -> Body:
    """Forget a little, and `correct`."""
    return [
        _forgetting_shares,
        When("forgetting", With(_forget, with_spares)),
        *correct(with_spares),
    ]


def correct(with_spares: bool) -> Body:
    """Update `weights` from `psi`, for the outputs that are `learning`, and write their `change`.

    If rounding has broken P, `sound` is 0, and P starts again."""
    start_again: Body = [With(_start_again, with_spares), Assign(change=0)]
    update = When("sound", _propose, _score, With(_shrink, with_spares), otherwise=start_again)
    return [With(_directions, with_spares), update]


@on_matrices
def restart_spare(
    terms_each: int,
    new_spare: Expr,
    new_width: Expr,
    weights: Expr,
    trained: Expr,
    network_covariance: Expr,
    spare_covariance: Expr,
    load_gain: Expr,
) -> Results:
    """For a spare that was just placed: zero weights, as uncertain as a change of plant."""
    _, spare = _parts(True, weights, network_covariance, spare_covariance)
    shares = ca.vec(ca.DM([1] + [SLOPE_SHARE] * (terms_each - 1)) @ new_spare.T)
    kept = ca.vertcat(ca.DM.ones(weights.size1() - shares.numel()), shares == 0)
    covariance = spare_covariance * _packed(ca.rank1(ca.MX.zeros(spare.pattern), 1, kept, kept))
    covariance[spare.diagonal, :] += shares @ (PLANT_CHANGE * new_width / load_gain.T) ** 2
    by_output = ca.repmat(kept, 1, weights.size2())
    results = {"weights": weights * by_output, "trained": trained * by_output}
    return results | {"spare_covariance": covariance, "kept_weights": ca.vec(by_output)}


class _Part(NamedTuple):
    """Some columns of P's upper triangle."""

    name: str
    packed: list[Expr]
    """For each output."""
    pattern: ca.Sparsity
    diagonal: list[int]
    """Where that stands in `packed`."""


def _parts(with_spares: bool, weights: Expr, network: Expr, spare: Expr) -> list[_Part]:
    size, terms = weights.size1(), math.isqrt(2 * network.size1())
    (columns, rows), split = np.tril_indices(size), _triangle(terms)
    parts = [
        ("network_covariance", network, slice(split)),
        ("spare_covariance", spare, slice(split, None)),
    ]
    return [
        _Part(
            name,
            ca.horzsplit(packed),
            ca.Sparsity.triplet(size, size, rows[own].tolist(), columns[own].tolist()),
            np.flatnonzero(rows[own] == columns[own]).tolist(),
        )
        for name, packed, own in parts[: 1 + with_spares]
    ]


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
def _forget(
    with_spares: bool,
    network_covariance: Expr,
    spare_covariance: Expr,
    network_prior: Expr,
    spare_prior: Expr,
    psi: Expr,
    shares: Expr,
    openness: Expr,
    inside: Expr,
) -> Results:
    """Draw P toward its prior. Outside the data, only the spares' variances grow."""
    parts, results = _parts(with_spares, psi, network_covariance, spare_covariance), {}
    for part, prior in zip(parts, (network_prior, spare_prior), strict=False):
        columns = []
        for i, (now, first) in enumerate(zip(part.packed, ca.horzsplit(prior), strict=True)):
            share, outside, at = inside * shares[i], (1 - inside) * shares[i], part.diagonal
            columns.append(drawn := (1 - share) * now + share * openness[i] * first)
            if prior is spare_prior:
                drawn[at] = ca.fmax(drawn[at], outside * first[at])
        results[part.name] = ca.horzcat(*columns)
    return results


@on_matrices
def _directions(
    with_spares: bool,
    network_covariance: Expr,
    spare_covariance: Expr,
    psi: Expr,
    learning: Expr,
    innovation_variance: Expr,
) -> Results:
    """P psi', from P = U + U' - diagonal."""
    parts, directions = _parts(with_spares, psi, network_covariance, spare_covariance), []
    for i, slope in enumerate(ca.horzsplit(psi)):
        uppers = [ca.sparsity_cast(part.packed[i], part.pattern) for part in parts]
        diagonal = ca.vertcat(*(part.packed[i][part.diagonal] for part in parts))
        diagonal = ca.vertcat(diagonal, ca.DM.zeros(slope.numel() - diagonal.numel()))
        twice = sum(upper @ slope + (slope.T @ upper).T for upper in uppers)
        directions.append(learning[i] * (twice - diagonal * slope))
    variance = ca.sum1(ca.horzcat(*directions) * psi).T
    sound = all_of((variance >= 0) * finite(variance))
    return {
        "direction": ca.horzcat(*directions),
        "weight_variance": ca.if_else(sound, variance, 0),
        "total_variance": innovation_variance + variance,
        "sound": sound,
    }


@on_matrices
def _propose(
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


@on_matrices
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
def _shrink(
    with_spares: bool,
    network_covariance: Expr,
    spare_covariance: Expr,
    direction: Expr,
    total_variance: Expr,
) -> Results:
    def shrunk(part: _Part, i: int) -> Expr:
        upper, along = ca.sparsity_cast(part.packed[i], part.pattern), direction[:, i]
        return _packed(ca.rank1(upper, -1 / total_variance[i], along, along))

    parts, outputs = (
        _parts(with_spares, direction, network_covariance, spare_covariance),
        range(direction.size2()),
    )
    return {part.name: ca.horzcat(*(shrunk(part, i) for i in outputs)) for part in parts}


@on_matrices
def _start_again(with_spares: bool, network_prior: Expr, spare_prior: Expr) -> Results:
    spares = {"spare_covariance": FIRST_SHARE * spare_prior} if with_spares else {}
    return spares | {"network_covariance": FIRST_SHARE * network_prior}


def _packed(upper: Expr) -> Expr:
    return ca.sparsity_cast(upper, ca.Sparsity.dense(upper.nnz(), 1))


def _triangle(size: int) -> int:
    return size * (size + 1) // 2
