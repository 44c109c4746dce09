"""Adapting a model's linear weights w online, beside the state estimator.

This is a recursive prediction-error method. Each output learns from its own innovation, and nothing
is learned from a doubtful sample, or without `News`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, Scalar, parameter, scratch, state
from ..codegen.expressions import any_of
from ..codegen.statements import Assign, Body, Results, When, With, on_matrices
from ..core.controller import Trace
from ..core.system import Equations, System
from ..core.types import Array, Expr
from ..networks.spares import Spares
from . import weight_learner
from .filter import ChangingNumbers, KalmanFilter
from .kalman import filter_packing, filter_size
from .news import News
from .placement import STEPS_TO_TRUST, PlacementBuffers, place, stretch_known_range
from .sensitivity import filter_and_sensitivity
from .weight_covariance import Covariance

WELL_INSIDE, FAMILIAR_RATE = 0.99, 0.05


@dataclass(frozen=True)
class Adaptable:
    """What adaptation needs to know of a model. Its `system` has spare populations."""

    system: System
    views: Callable[[Array], tuple[Array, Spares]]
    """theta -> views of its weights, a row an output with the spares' last, and of its spares."""
    network_priors: Array
    """The covariance of each output's network weights, for a change of unit effect."""
    newest_outputs: list[int]
    """Where each output's newest value stands in the state."""
    signal_columns: list[int]
    """Where each output, then each input, first stands in the window."""


@dataclass(frozen=True)
class _Places:
    """Where the numbers that change stand in theta."""

    weights: tuple[int, ...]
    centres: tuple[int, ...]
    sharpness: tuple[int, ...]
    trusted: tuple[int, ...]


class AdaptationBuffers(Buffers):
    trained_size: Scalar = parameter()
    """The sum of the trained weights' squares."""
    news: Array = state("news")
    sensitivity: Array = state("estimated", "weights")
    """Psi."""
    b_inside: Array = state("outputs")
    """b when the plant was last inside the training data."""
    b_familiar: Array = state("outputs")
    """Its running mean while well inside, for the adapted model. Elsewhere b is local error."""
    weight_drift: Array = state(1)
    """How far the weights have moved, as a share of their size."""
    gradient: Array = scratch("outputs", "weights")
    """psi, by every output's weights."""


class AdaptiveFilter(KalmanFilter):
    """A Kalman filter that also changes the weights in `numbers.theta`."""

    numbers_kind = ChangingNumbers

    def __init__(self, model: Adaptable) -> None:
        super().__init__(model.system)
        equations = self.system.equations
        trained, spares = model.views(self.system.theta)
        self._model = model
        self._terms_each = spares.centres.shape[1] + 1
        self.adaptation = own = AdaptationBuffers(
            estimated=filter_size(equations),
            outputs=equations.outputs,
            weights=trained.size,
            news=News.packing(equations.outputs).size,
        )
        own.trained_size.value = float(np.vdot(trained, trained)) + 1e-24
        placement = PlacementBuffers(spares=len(spares.sharpness))
        placement.visits[:] = spares.trusted * STEPS_TO_TRUST
        self.numbers.spares_idle.value = not spares.sharpness.any()
        gain = self.system.noise.gain
        learner = weight_learner.learner_buffers(trained, model.network_priors, gain)
        self.buffers += [own, placement, *learner]

    def reset(self) -> Body:
        return [*super().reset(), With(_start, self.system.equations), Assign(sensitivity=0)]

    def update(self) -> Body:
        model, equations = self._model, self.system.equations
        weights, spares = model.views(np.arange(len(self.system.theta), dtype=float))
        parts = weights, spares.centres, spares.sharpness, spares.trusted
        places = _Places(*(tuple(map(int, part.flat)) for part in parts))
        network_terms = model.network_priors.shape[1]
        covariance = Covariance(equations.outputs, network_terms, weights.shape[1])
        restart = *weight_learner.restart_spare(covariance, self._terms_each), _forget_sensitivity
        with_spares = [
            When("placing", *restart),
            With(_move_disturbance_into_spares, network_terms, self._terms_each),
            *weight_learner.learn(covariance),
        ]
        without_spares = weight_learner.learn(replace(covariance, with_spares=False))
        adapt: Body = [
            With(_unpack, places, equations),
            When(
                "novel",
                place,
                With(stretch_known_range, tuple(model.signal_columns)),
                When("placing", Assign(spares_idle=0)),
                otherwise=[Assign(placing=0, new_spare=0, new_width=0)],
            ),
            When("spares_idle", *without_spares, otherwise=with_spares),
            With(_repack, places),
            When("sound", otherwise=[Assign(sensitivity=0)]),
            With(_shift_estimate, equations),
        ]
        return [
            *filter_and_sensitivity(equations, tuple(model.newest_outputs)),
            With(_classify, equations),
            When("adapting", *adapt, otherwise=[Assign(weight_variance=0)]),
        ]

    def traces(self) -> dict[str, Trace]:
        error = Trace(self.history.innovation, self.outputs.spread)
        return {"error": error, "drift": Trace(self.adaptation.weight_drift)}


def _start(equations: Equations, filter_state: Expr, estimate: Expr, news: Expr) -> Results:
    b = filter_packing(equations).split(filter_state).b
    packing = News.packing(equations.outputs)
    news = packing.pack(setpoint=estimate, level=0, background=packing.split(news).background)
    return {"news": news, "b_inside": b, "b_when_forgotten": b}


def _classify(
    equations: Equations,
    learn: Expr,
    believed_novelty: Expr,
    informative: Expr,
    inside_data: Expr,
    filter_state: Expr,
    b_inside: Expr,
    b_familiar: Expr,
    novelty: Expr,
    uncovered_steps: Expr,
) -> Results:
    novel = learn * (believed_novelty > 1)
    learning = learn * informative
    inside = inside_data >= 0.5
    b = filter_packing(equations).split(filter_state).b
    familiar = (inside_data > WELL_INSIDE) * (novelty <= 1)
    return {
        "novel": novel,
        "learning": learning,
        "adapting": any_of(novel, learning),
        "inside": inside,
        "b": b,
        "b_inside": ca.if_else(inside, b, b_inside),
        "b_familiar": b_familiar + ca.if_else(familiar, FAMILIAR_RATE * (b - b_familiar), 0),
        "uncovered_steps": novel * uncovered_steps,
    }


@on_matrices
def _unpack(places: _Places, equations: Equations, theta: Expr) -> Results:
    parts = {name: theta[list(at)] for name, at in vars(places).items()}
    return parts | {
        "weights": ca.reshape(parts["weights"], -1, equations.outputs),
        "centres": ca.reshape(parts["centres"], -1, len(places.sharpness)),
    }


@on_matrices
def _forget_sensitivity(sensitivity: Expr, kept: Expr, psi: Expr) -> Results:
    by_state = ca.repmat(ca.vec(kept), 1, sensitivity.size2())
    return {"sensitivity": sensitivity * by_state, "psi": psi * kept}


@on_matrices
def _move_disturbance_into_spares(
    network_terms: int,
    terms_each: int,
    weights: Expr,
    features: Expr,
    b: Expr,
    b_inside: Expr,
    learning: Expr,
) -> Results:
    """Outside the data, a new disturbance is taken for the model's local error, so that it does
    not follow the plant back. It goes to the constants of the spares nearby, if any."""
    constants = slice(network_terms, None, terms_each)
    weights = ca.MX(weights)
    gates = features[constants, 0]
    moving = any_of(learning) * (ca.sumsqr(gates) > 0.1)
    weights[constants, :] += gates @ ca.if_else(moving, (b - b_inside) / ca.sumsqr(gates), 0).T
    return {"weights": weights, "b": ca.if_else(moving, b_inside, b)}


@on_matrices
def _repack(
    places: _Places,
    theta: Expr,
    weights: Expr,
    centres: Expr,
    sharpness: Expr,
    trusted: Expr,
    trained: Expr,
    trained_size: Expr,
) -> Results:
    theta = ca.MX(theta)
    for at, part in zip(vars(places).values(), (weights, centres, sharpness, trusted), strict=True):
        theta[list(at)] = ca.vec(part)
    return {"theta": theta, "weight_drift": ca.sqrt(ca.sumsqr(weights - trained) / trained_size)}


@on_matrices
def _shift_estimate(
    equations: Equations, change: Expr, sensitivity: Expr, filter_state: Expr, b: Expr
) -> Results:
    """To where the filter would have stood, had it always had the new weights: z += Psi dw."""
    shift = ca.vcat([ca.dot(ca.vec(change), column) for column in ca.horzsplit(sensitivity)])
    packing, n = filter_packing(equations), equations.estimated
    now = packing.split(filter_state)
    x = now.x + ca.vertcat(shift[:n], ca.DM.zeros(equations.states - n))
    return {"filter_state": packing.pack(**vars(now) | {"x": x, "b": b + shift[n : n + b.numel()]})}
