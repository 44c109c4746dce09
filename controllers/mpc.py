"""Model-predictive control on a learned model or a plant's true equations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mpcrbf.core.controller import keywords
from mpcrbf.core.equation_plant import EquationPlant
from mpcrbf.core.signals import count, number, position
from mpcrbf.core.system import Group
from mpcrbf.core.types import Array
from mpcrbf.dynamics.model import Model

from .gauss_newton import GaussNewton
from .ipopt import Ipopt
from .limits import Bounds, Limits, RateLimits, numbers_by_name, ranges_around
from .model_based import FALLBACK, PLAIN, RUNNING, STAGE, TOLD, ModelBased
from .problem import Problem
from .supervision import PATIENCE, Handler, check_supervision

HORIZON, LONGEST_HORIZON = 20, 500
MOVE_WEIGHT, TARGET_WEIGHT, SMALLEST_MOVE_WEIGHT = 0.1, 0.01, 1e-8
PENALTY, PENALTY_PER_RANK = 1e3, 30.0
SEEN_MARGIN = 0.05
STRUCTURAL = ("horizon", "adapt")


class MPC(ModelBased):
    """Minimises weight * (y - setpoint)^2 + move_weight * (u[k] - u[k-1])^2 over the horizon.

    horizon            samples; by default 20 past the longest dead time
    weights            by output; by default 1 / spread^2. An output with no setpoint has none
    move_weights       by input; by default 0.1 / spread^2
    limits             (low, high) by name: hard for an input, soft for an output
    rate_limits        the largest move in one sample, or (down, up)
    confidence         the chance, at each step, that a true output keeps its limit; None for no
                       back-off
    adapt              keeps learning the model's linear weights
    control_horizon    the input is held after this many moves
    blocking           how many samples each move is held, instead; the last lasts to the end
    terminal_weight    multiplies the weights on the last step
    targets            where spare inputs should rest, with `target_weights`
    priorities         outputs whose limits matter most, first to last
    preview            asks a scenario for the coming setpoints
    wary               discourages leaving the range of the training data
    oracle             on a plant's equations, uses the true state if a scenario reveals it
    solver             "gauss-newton", or "ipopt", which is also its fallback
    tolerance          the change of plan, in the inputs' spreads, at which iterations stop
    patience           bad steps in a row before `on_failure(status)` is called, or an error raised
    """

    def __init__(
        self,
        model: Model | EquationPlant,
        horizon: int | None = None,
        weights: Mapping[str, float] | None = None,
        move_weights: Mapping[str, float] | None = None,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        confidence: float | None = 0.95,
        adapt: bool = False,
        *,
        control_horizon: int | None = None,
        blocking: Sequence[int] | None = None,
        terminal_weight: float = 1.0,
        targets: Mapping[str, float] | None = None,
        target_weights: Mapping[str, float] | None = None,
        priorities: Sequence[str] = (),
        preview: bool = False,
        wary: bool = True,
        oracle: bool = True,
        solver: str = "gauss-newton",
        tolerance: float = 1e-2,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = keywords(locals())
        super().__init__(model, settings)
        horizon = HORIZON + self._system.delay if horizon is None else horizon
        settings["horizon"] = count(horizon, "horizon", 1, LONGEST_HORIZON)
        if horizon <= (shortest := self._system.shortest_delay):
            raise ValueError(
                f"A horizon of {horizon} ends before the dead time of {shortest} samples is over. "
                "Make it longer."
            )
        self._problem = Problem(self._system.equations, settings["horizon"])
        self._fast = GaussNewton(self._problem, self._arrays)
        self._kernels.append(self._fast.kernels)
        self._add_tightening(horizon)
        self._reference: Ipopt | None = None
        self._growth = self._arrays.get("seen_grew")
        self._tuning = self._problem.tuning.views(self._arrays["tuning"])
        self._stages = self._problem.stage.views(self._arrays["stages"].reshape(horizon, -1))
        self._truth = self._arrays["truth"] = np.zeros(self._problem.states - len(self.inputs))
        self._configure(settings)

    def adjust(self, **settings: Any) -> None:
        """Change settings in the middle of a run. Nothing is rebuilt, and the estimate is kept.

        A mapping changes only the signals that it names. None restores the default for all.
        """
        merged = self._merged(settings)
        for name, value in settings.items():
            if isinstance(value, Mapping):
                merged[name] = (self._settings[name] or {}) | dict(value)
        for name in STRUCTURAL:
            if merged.get(name) != self._settings.get(name):
                raise ValueError(f"{name!r} cannot change during a run. Use `replace`.")
        self._configure(keywords(merged))

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Around the defaults rather than the present weights, which may be far off."""
        inputs, outputs = self._system.inputs, self._system.outputs
        weights = self._settings["weights"]
        size = weights[outputs.names[0]] * outputs.spread[0] ** 2 or 1.0
        moves = dict(
            zip(inputs.names, (0.3 * MOVE_WEIGHT * size / inputs.spread**2).tolist(), strict=True)
        )
        others = dict(
            zip(outputs.names[1:], (size / outputs.spread[1:] ** 2).tolist(), strict=True)
        )
        return ranges_around("move_weights", moves, 1e3) | ranges_around("weights", others, 30)

    @property
    def plan(self) -> tuple[Array, Array]:
        """The inputs from now on, and the outputs expected after each, a row a step."""
        plan, system = self._arrays["plan"].reshape(self._problem.horizon, -1), self._system
        u, y = plan[:, : len(self.inputs)], plan[:, -len(self.outputs) :]
        return system.inputs.unscale(u), system.outputs.unscale(y)

    @property
    def reveal(self) -> Any:
        """For an oracle, a function that takes the true state and parameters before each step."""
        wanted = self._settings["oracle"] and isinstance(self._source, EquationPlant)
        return self._take_truth if wanted else None

    def _take_truth(self, state: Array, parameters: Array) -> None:
        if len(state) != len(self._truth) or np.ndim(state[0]):
            raise ValueError("An oracle needs the plant that it was built on. Pass oracle=False.")
        self._truth[:], self._arrays["theta"][:] = state, parameters
        self._flag[TOLD], self._arrays["quantile"][0] = 1, 0.0
        if self._flag[STAGE] == PLAIN:
            self._flag[STAGE] = RUNNING

    def _observe(self) -> None:
        if not (self._flag[TOLD] and isinstance(self._source, EquationPlant)):
            return super()._observe()
        belief, self._flag[TOLD] = self._estimator.belief, 0
        belief.x[: len(self._truth)] = self._truth / self._source.state_scale
        belief.x[len(self._truth) :] = self._system.inputs.scale(self._estimator.u)
        belief.b[:] = belief.covariance[:] = 0.0

    def _configure(self, settings: dict[str, Any]) -> None:
        """Check everything first, so that a refused change leaves the controller as it was."""
        inputs, outputs, t = self._system.inputs, self._system.outputs, self._tuning
        bounds = Bounds.of(inputs, outputs, settings["limits"], settings["rate_limits"])
        weights = numbers_by_name(settings["weights"], outputs, outputs.spread**-2, "weights")
        moves = numbers_by_name(
            settings["move_weights"], inputs, MOVE_WEIGHT * inputs.spread**-2, "move_weights"
        )
        targets = numbers_by_name(settings["targets"], inputs, np.nan * moves, "targets", -np.inf)
        pulls = TARGET_WEIGHT * ((weights * outputs.spread**2).max() or 1.0) * inputs.spread**-2
        pulls = numbers_by_name(settings["target_weights"], inputs, pulls, "target_weights")
        terminal = number(settings["terminal_weight"], "terminal_weight", least=0)
        free = _free_moves(settings["horizon"], settings["control_horizon"], settings["blocking"])
        penalties = _penalties(outputs.names, settings["priorities"])
        by_ipopt = position(settings["solver"], ("gauss-newton", "ipopt"), "solver") == 1
        tolerance = number(settings["tolerance"], "tolerance", above=0)
        check_supervision(settings)
        self._set_bounds(bounds, t, settings["confidence"])

        ranges = dict(zip(inputs.names, map(tuple, bounds.inputs.T.tolist()), strict=True))
        settings["limits"] = (settings["limits"] or {}) | ranges
        settings["weights"] = dict(zip(outputs.names, weights.tolist(), strict=True))
        settings["move_weights"] = dict(zip(inputs.names, moves.tolist(), strict=True))
        self._settings, self._by_ipopt, self._held = settings, by_ipopt, None
        self.preview_steps = settings["horizon"] if settings["preview"] else 0
        # Only ratios matter, so the largest weight becomes 1 and the penalties keep their rank.
        weights, moves = weights * outputs.spread**2, moves * inputs.spread**2
        size = max(weights.max(), moves.max()) or 1.0
        self._weights = np.outer(np.append(np.ones(len(free) - 1), terminal), weights / size)
        t.move_weight[:] = np.maximum(moves / size, SMALLEST_MOVE_WEIGHT)
        t.target_weight[:] = np.where(np.isnan(targets), 0, pulls * inputs.spread**2 / size)
        t.target[:] = np.nan_to_num(inputs.scale(targets))
        t.wariness[:] = float(bool(settings["wary"]) and isinstance(self._source, Model))
        self._stages.free[:, 0] = free
        self._note_ranges()
        linear = isinstance(self._source, Model) and self._source.recurrence.linear
        limited = np.isfinite(np.hstack([bounds.inputs, bounds.rates, bounds.outputs])).any(axis=0)
        self._fast.configure(
            np.asarray(limited), penalties, tolerance, explore=settings["adapt"] or not linear
        )

    def _aim(self, reference: Array) -> None:
        stages, t, reference = self._stages, self._tuning, reference[: self._problem.horizon]
        if "seen" in self._arrays:
            self._note_ranges()
        first, last = reference[0], reference[-1]
        lowest, highest = (
            (first, first) if len(reference) == 1 else (reference.min(0), reference.max(0))
        )
        np.fmin(self._y_seen[0], lowest - SEEN_MARGIN, out=t.y_seen_low)
        np.fmax(self._y_seen[1], highest + SEEN_MARGIN, out=t.y_seen_high)
        if any(abs(change) > SEEN_MARGIN for change in (last - stages.reference[-1]).tolist()):
            self._fast.renew_hope()
        np.multiply(self._weights, tracked := first == first, out=stages.weight)
        reference = np.where(tracked, reference, 0.0)
        stages.reference[:], stages.reference[: len(reference)] = reference[-1], reference

    def _note_ranges(self) -> None:
        system, t = self._system, self._tuning
        self._y_seen = self._seen(system.outputs, 0)
        t.u_seen_low[:], t.u_seen_high[:] = self._seen(system.inputs, len(self.outputs))

    def _seen(self, group: Group, first: int) -> Array:
        """The scaled range of the data, with a margin, and with what has been learned since."""
        seen = group.scale(np.array([group.low, group.high]))
        if isinstance(self._source, Model) and "seen" in self._arrays:
            signals = self._source.window.signals()
            low, high = self._arrays["seen"][
                :, [signals.index(first + i) for i in range(len(group))]
            ]
            seen = np.array([np.minimum(seen[0], low), np.maximum(seen[1], high)])
        return np.array([seen[0] - SEEN_MARGIN, seen[1] + SEEN_MARGIN])

    def _decide(self) -> bool:
        if self._growth is not None and self._growth[0]:
            self._growth[0], self._held = 0, None  # the next step takes in the wider range
        if not self._by_ipopt:
            if self._fast.solve():
                return True
            self._fast.forget()
        self._reference = self._reference or Ipopt(self._problem, self._arrays)
        moves = self._reference.solve()
        solved = moves is not None and self._fast.adopt(moves)
        self._flag[FALLBACK] = solved and not self._by_ipopt
        return solved

    def _forget(self) -> None:
        self._fast.forget()


def _free_moves(horizon: int, control_horizon: int | None, blocking: Sequence[int] | None) -> Array:
    """1 at each step where the input may move."""
    if blocking is None:
        moves = horizon if control_horizon is None else count(control_horizon, "control_horizon")
        blocking = [1] * min(moves, horizon + 1)
    elif control_horizon is not None or not len(blocking):
        raise ValueError("Give either `control_horizon` or a list of `blocking` lengths.")
    ends = np.cumsum([count(length, "A blocking length") for length in blocking])
    if ends[-1] > horizon:
        raise ValueError(
            f"The control horizon or blocking runs past the horizon of {horizon}. Shorten it."
        )
    return np.isin(np.arange(horizon), [0, *ends[:-1]]).astype(float)


def _penalties(outputs: tuple[str, ...], priorities: Sequence[str]) -> Array:
    ranks = np.zeros(len(outputs))
    priorities = [priorities] if isinstance(priorities, str) else priorities
    for rank, name in enumerate(reversed(priorities), start=1):
        ranks[position(name, outputs, "output")] = rank
    return np.asarray(PENALTY * PENALTY_PER_RANK ** (ranks - ranks.min()))
