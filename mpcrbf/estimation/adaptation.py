"""Adapting a model's linear weights w online, beside the state estimator.

This is a recursive prediction-error method. Psi is how the filter's estimate z depends on w, and
psi how its prediction does. Both are taken through the filter itself, so noisy windows do not bias
the weights as they do in plain recursive least squares:

    Psi <- F Psi + df/dw,     psi = C Psi,     Psi <- Psi - K psi

F, C and K are the filter's transition, observation and gain. Each output then learns from its own
innovation, and nothing is learned from a doubtful sample, or without `News`.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, Scalar, copier, parameter, scratch, state
from ..codegen.compiler import Library
from ..codegen.expressions import function
from ..codegen.kernel import Kernels
from ..core.controller import Trace
from ..core.system import Equations, System
from ..core.types import Array, Expr
from ..networks.spares import Spares
from .filter import ChangingNumbers, FilterStep, KalmanFilter
from .kalman import filter_size
from .news import LOAD_MEMORY, News
from .placement import Placed, Placement
from .weight_learner import WeightLearner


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


class AdaptationBuffers(Buffers):
    dead_time: Scalar = parameter()
    news: Array = state("news")
    next_news: Array = scratch("news")
    sensitivity: Array = state("estimated", "weights")
    """Psi."""
    b_inside: Array = state("outputs")
    """b when the plant was last inside the training data."""
    spare_terms: Scalar = state()
    """How many of each output's weights belong to spares that are placed."""
    weight_drift: Array = state(1)
    """How far the weights have moved, as a share of their size."""
    gradient: Array = scratch("outputs", "weights")
    """psi."""
    # The filter's kernel writes the rest. Its matrices arrive transposed.
    transition: Array = scratch("estimated", "estimated")
    observation: Array = scratch("estimated", "outputs")
    filter_gain: Array = scratch("outputs", "estimated")
    window: Array = scratch("regressors")
    features: Array = scratch("outputs", "features")
    """df/dw, for each output's own weights."""
    inside_data: Scalar = scratch()
    believed_novelty: Scalar = scratch()
    informative: Array = scratch("outputs")
    innovation: Array = scratch("outputs")
    innovation_variance: Array = scratch("outputs")


class AdaptiveFilter(KalmanFilter):
    """A Kalman filter that also changes the weights in `numbers.theta`."""

    numbers_kind = ChangingNumbers

    def __init__(self, model: Adaptable) -> None:
        system, equations = model.system, model.system.equations
        trained, spares = model.views(system.theta)
        self.adaptation = own = AdaptationBuffers(
            estimated=filter_size(equations),
            outputs=equations.outputs,
            weights=trained.size,
            features=trained.shape[1],
            regressors=spares.centres.shape[1],
            news=News.packing(equations.outputs).size,
        )
        super().__init__(system)
        own.dead_time.value = self.dead_time
        self._commit_news = copier(own.next_news, own.news)
        self._weights, spares = model.views(self.numbers.theta)
        self._network_terms = model.network_priors.shape[1]
        self._newest_outputs = model.newest_outputs
        self._trained_size = float(np.vdot(trained, trained)) + 1e-24
        self._sensitivity_by_output = own.sensitivity.reshape(-1, *trained.shape)
        self._gradient_by_output = own.gradient.reshape(-1, *trained.shape)
        self._placement = Placement(spares, self.numbers.known_range, model.signal_columns)
        self._learners = [
            WeightLearner(*own)
            for own in zip(
                self._weights, model.network_priors, system.noise.gain.tolist(), strict=True
            )
        ]
        self.buffers += [own, self._placement.buffers, *(each.buffers for each in self._learners)]
        self._count_spares()

    def reset(self, at_rest: bool) -> None:
        super().reset(at_rest)
        self.adaptation.sensitivity[:], self.adaptation.b_inside[:] = 0.0, self.state.b
        news = News.packing(len(self.outputs)).views(self.adaptation.news)
        news.setpoint[:], news.level[:] = self.history.estimate, 0.0
        for learner, b in zip(self._learners, self.state.b, strict=True):
            learner.buffers.b_when_forgotten.value = b

    def update(self, learn: bool) -> bool:
        super().update(learn)
        own = self.adaptation
        self._commit_news()
        self._advance_sensitivity()
        if not (learn and own.believed_novelty.value > 1):
            self._placement.familiar()
        elif placed := self._placement.novel(own.window):
            self._start_spare(placed)
        informative = own.informative.tolist()
        if inside_data := own.inside_data.value >= 0.5:
            own.b_inside[:] = self.state.b
        elif any(informative):
            self._move_disturbance_into_spares()
        for output, informs in enumerate(informative):
            learning = learn and informs
            self.numbers.weight_variance[output] = (
                self._learn(output, inside_data) if learning else 0
            )
        return True

    def traces(self) -> dict[str, Trace]:
        error = Trace(self.history.innovation, self.outputs.spread)
        return {"error": error, "drift": Trace(self.adaptation.weight_drift)}

    def _advance_sensitivity(self) -> None:
        own, sensitivity = self.adaptation, self.adaptation.sensitivity
        sensitivity[:] = own.transition.T @ sensitivity
        for output, row in enumerate(self._newest_outputs):
            self._sensitivity_by_output[row, output] += own.features[output]
        sensitivity -= own.filter_gain.T @ np.matmul(own.observation.T, sensitivity, own.gradient)

    def _learn(self, output: int, inside_data: bool) -> float:
        """Returns what the weights' uncertainty adds to the prediction's variance."""
        own, learner, estimate = self.adaptation, self._learners[output], self.state
        size = self._network_terms + int(own.spare_terms.value)
        learner.forget(size, estimate.b.item(output), inside_data)
        psi = self._gradient_by_output[output, output, :size]
        learned = learner.learn(
            psi, own.innovation.item(output), own.innovation_variance.item(output)
        )
        if learned is None:
            own.sensitivity[:] = 0.0
            return 0.0
        # The filter would have stood here, had it always had the new weights.
        change, weight_variance = learned
        shift = self._sensitivity_by_output[:, output, :size] @ change
        estimated = self.system.equations.estimated
        estimate.x[:estimated] += shift[:estimated]
        estimate.b[:] += shift[estimated : estimated + len(estimate.b)]
        squared_change = sum(each.buffers.squared_change.value for each in self._learners)
        own.weight_drift[0] = math.sqrt(squared_change / self._trained_size)
        return weight_variance

    def _move_disturbance_into_spares(self) -> None:
        """Outside the data, a new disturbance is taken for the model's local error, so that it
        does not follow the plant back. It goes to the constants of the spares nearby, if any."""
        own, b = self.adaptation, self.state.b
        constants = slice(self._network_terms, None, len(own.window) + 1)
        gates = own.features[0, constants]
        if (size := gates @ gates) > 0.1:
            self._weights[:, constants] += np.outer((b - own.b_inside) / size, gates)
            b[:] = own.b_inside

    def _start_spare(self, placed: Placed) -> None:
        terms = self._network_terms + np.array(placed.terms)
        self._sensitivity_by_output[..., terms] = 0.0
        for learner in self._learners:
            learner.restart_terms(terms, placed.width)
        self._count_spares()

    def _count_spares(self) -> None:
        self.adaptation.spare_terms.value = terms = self._placement.terms_in_use
        self.numbers.spares_idle.value = terms == 0

    def _update_kernels(self) -> Kernels:
        return Kernels(_learning_library(self.system.equations), *self.buffers, self.adaptation)


@functools.lru_cache(maxsize=64)
def _learning_library(equations: Equations) -> Library:
    """The filter's update, with all that learning needs of it."""
    assert equations.regressors is not None
    step = FilterStep(equations)
    noise, estimate, slope = step.noise, step.estimate, step.expected.slope
    window, features, inside = equations.regressors(
        step.before.x, step.u, step.d, step.before.b, step.theta
    )
    packing, dead_time = News.packing(equations.outputs), ca.SX.sym("dead_time")
    packed, news = packing.symbols()
    arguments = step.arguments | {"news": packed, "dead_time": dead_time}

    def scaled(name: str, like: str) -> Expr:
        centre, spread = ca.horzsplit(arguments[f"{like}_scaling"])
        arguments[name] = ca.SX.sym(name, centre.numel())
        return (arguments[name] - centre) / spread

    pushes = ca.vertcat(step.u - scaled("u_sent", "u"), scaled("d", "d") - step.d)
    news = news.after(scaled("setpoint", "y"), pushes, dead_time)
    news = news.with_innovation(step.innovation, step.gate.fresh, noise)
    # Outside the data, lasting errors are far more likely to be the model's own than a load's.
    load_variance = inside * news.load_variance(noise)
    results = step.results | {
        "transition": estimate.transition,
        "observation": slope,
        "filter_gain": estimate.covariance @ slope.T @ ca.diag(step.gate.accepted / noise.sensor),
        "window": window,
        "features": features,
        "inside_data": inside,
        "believed_novelty": estimate.novelty * (step.results["rejected_steps"] == 0),
        "informative": step.gate.fresh * news.stands_out_from(load_variance),
        "next_news": packing.pack(**vars(news)),
        "innovation": step.innovation,
        "innovation_variance": step.variance + LOAD_MEMORY * load_variance,
    }
    shared = dict(zip(results, ca.cse(list(results.values())), strict=True))
    return Library([function("update", arguments, shared)])
