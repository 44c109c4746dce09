"""Model-predictive control on a learned model or a plant's true equations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from mpcrbf.core.checks import by_name
from mpcrbf.core.controller import Trace
from mpcrbf.core.derived import Formulas
from mpcrbf.core.plant import Plant
from mpcrbf.core.types import Array
from mpcrbf.estimation.estimator import Estimator
from mpcrbf.estimation.oracle import Oracle
from mpcrbf.models.model import Model
from mpcrbf.models.subjects import Subject

from ..predictive import Predictive
from ..settings import PATIENCE, ByName, Handler, Limits, RateLimits, ranges_around
from ..uncertainty import Uncertainty
from .law import MPCLaw
from .report import SolverReport
from .settings import MOVE_WEIGHT, MPCSettings

FIXED_IN_A_RUN = ("horizon", "adapt", "uncertainty", "derived")


class MPC(Predictive[MPCSettings, MPCLaw]):
    """Minimises weight * (y - setpoint)^2 + move_weight * (u[k] - u[k-1])^2 over the horizon.

    horizon            samples; by default well past any dead time and inverse response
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
    derived            named functions of the signals, as in {"total": lambda v: v.u1 + v.u2}. Each
                       can take a limit, a setpoint or a price. A limit on inputs alone is hard
    prices             the cost of a unit of any signal. Limits come first, then setpoints
    targets            where spare inputs should rest, with `target_weights`. The same order holds
    priorities         outputs whose limits matter most, first to last
    preview            asks a scenario for the coming setpoints, limits and measured disturbances
    wary               discourages leaving the range of the training data
    oracle             on a plant's equations, uses the true state if a scenario reveals it
    solver             "gauss-newton", or "ipopt", which is also its fallback
    tolerance          the plan's estimated error, in the inputs' spreads, at which iterations stop
    uncertainty        what the filter should assume of the sensors, the loads and the states
    patience           bad steps in a row before `on_failure(status)` is called, or an error raised
    """

    takes_forecasts = True

    def __init__(
        self,
        model: Subject,
        horizon: int | None = None,
        weights: ByName | None = None,
        move_weights: ByName | None = None,
        limits: Limits | None = None,
        rate_limits: RateLimits | None = None,
        confidence: float | None = 0.95,
        adapt: bool = False,
        *,
        control_horizon: int | None = None,
        blocking: Sequence[int] | None = None,
        terminal_weight: float = 1.0,
        derived: Formulas | None = None,
        prices: ByName | None = None,
        targets: ByName | None = None,
        target_weights: ByName | None = None,
        priorities: Sequence[str] = (),
        preview: bool = False,
        wary: bool = True,
        oracle: bool = True,
        solver: str = "gauss-newton",
        tolerance: float = 1e-2,
        uncertainty: Uncertainty | None = None,
        patience: int = PATIENCE,
        on_failure: Handler | None = None,
    ) -> None:
        settings = MPCSettings(
            horizon=horizon,
            weights=weights,
            move_weights=move_weights,
            limits=limits,
            rate_limits=rate_limits,
            confidence=confidence,
            adapt=adapt,
            control_horizon=control_horizon,
            blocking=blocking,
            terminal_weight=terminal_weight,
            derived=derived,
            prices=prices,
            targets=targets,
            target_weights=target_weights,
            priorities=priorities,
            preview=preview,
            wary=wary,
            oracle=oracle,
            solver=solver,
            tolerance=tolerance,
            uncertainty=uncertainty,
            patience=patience,
            on_failure=on_failure,
        )
        super().__init__(model, settings)

    def completed(self, settings: MPCSettings) -> MPCSettings:
        return settings.completed(self._dynamics.system)

    def compose(self, settings: MPCSettings) -> tuple[Estimator, MPCLaw]:
        estimator = self._new_filter(settings)
        self._ask_for_preview(settings)
        return estimator, MPCLaw(self._dynamics, estimator, settings)

    def replace(self, **settings: Any) -> Self:
        if "derived" in settings:  # a weight goes with its formula
            before = self._settings.derived or {}
            now = by_name(settings["derived"], "derived")
            gone = [name for name, formula in before.items() if now.get(name) is not formula]
            weights = self.settings["weights"].items()
            settings.setdefault("weights", {name: w for name, w in weights if name not in gone})
        return super().replace(**settings)

    def adjust(self, **settings: Any) -> None:
        """Change settings in the middle of a run. The estimate and the plan are kept.

        A mapping changes only the signals that it names. None restores the default for all.
        """
        before, merged = self.settings, self._merged(settings)
        for name, value in settings.items():
            if isinstance(value, Mapping):
                merged[name] = (before[name] or {}) | dict(value)
        if settings.get("blocking") and "control_horizon" in self._left_out - set(settings):
            merged["control_horizon"] = None
        for name in FIXED_IN_A_RUN:
            if merged[name] != before[name]:
                raise ValueError(f"{name!r} cannot change during a run. Use `replace`.")
        changed = self.completed(MPCSettings(**merged))
        self._law.configure(changed)
        self._supervisor.configure(changed)
        self._ask_for_preview(changed)
        self._settings = changed

    @property
    def plan(self) -> tuple[Array, Array]:
        """The inputs from now on, and the outputs expected after each, a row a step."""
        return self._law.plan

    @property
    def solver_report(self) -> SolverReport:
        """The `iterations` and `sweeps` that the last step took, and the `cost` of its plan."""
        return self._law.report

    @property
    def reveal(self) -> Callable[[Array, Array], None] | None:
        """For an oracle, a function that takes the true state and parameters before each step."""
        wanted = self._settings.oracle
        return self._estimator.reveal if wanted and isinstance(self._estimator, Oracle) else None

    def traces(self) -> dict[str, Trace]:
        return {} if self.reveal else super().traces()

    def tuning_ranges(self) -> dict[str, tuple[float, float]]:
        """Around the defaults rather than the present weights, which may be far off."""
        inputs, outputs = self._estimator.inputs, self._estimator.outputs
        first_weight = (self._settings.weights or {})[outputs.names[0]] * outputs.spread[
            0
        ] ** 2 or 1.0
        move_weights = inputs.named(0.3 * MOVE_WEIGHT * first_weight / inputs.spread**2)
        other_weights = outputs.named(first_weight / outputs.spread**2)
        del other_weights[outputs.names[0]]  # only ratios matter
        ranges = ranges_around("move_weights", move_weights, 1e3)
        return ranges | ranges_around("weights", other_weights, 30)

    def _ask_for_preview(self, settings: MPCSettings) -> None:
        self.preview_steps = settings.steps if settings.preview else 0


class LinearMPC(MPC):
    """`MPC` on the best linear model of a model's data, or of a test on a plant."""

    def __init__(self, model: Model | Plant, **settings: Any) -> None:
        from mpcrbf.workbench.linear_baseline import linear_baseline  # which is slow to import

        super().__init__(linear_baseline(model), **settings)
