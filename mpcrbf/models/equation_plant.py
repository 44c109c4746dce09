"""Plants given by their equations."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import casadi as ca
import numpy as np

from ..codegen.expressions import slopes_at
from ..codegen.kernel import evaluate
from ..core.checks import by_name, number, position, require_distinct
from ..core.derived import holds_nan
from ..core.plant import Plant, Stepper
from ..core.signals import Signal, names_of, nominal_of
from ..core.types import Array, Expr, Fields
from . import transition
from .dead_times import DeadTimes, PastValues, StatedDeadTimes
from .plant_equations import PlantEquations
from .settling import settling

STIFF_FROM = 100.0
"""Time constants in a sample. An explicit integrator takes a step for every three."""


class EquationPlant(Plant):
    """A plant with `states` and either `derivatives` or, in discrete time, `update`.

    Each takes `v`, which has every state, input and parameter as an attribute, and returns one
    CasADi expression a state. Outputs are the states of the same name unless `measure` is given.
    A run starts from the steady state nearest to the nominal states, unless `initial` is given.
    """

    states: Sequence[Signal] = ()
    stiff = False
    """True selects an implicit integrator, as does a very short lag at the nominal point."""
    initial: Mapping[str, float] | None = None
    """The state to start from, steady or not, as for a batch. States left out are nominal."""
    dead_times: StatedDeadTimes | None = None
    """In the plant's time: by input, parameter or output, or by (state, input or parameter)."""

    def __init__(
        self,
        *,
        initial: Mapping[str, float] | None = None,
        dead_times: StatedDeadTimes | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        self.initial = self.initial if initial is None else dict(initial)
        if dead_times is not None:
            self.dead_times = by_name(self.dead_times, "dead_times") | by_name(
                dead_times, "dead_times"
            )
        require_distinct(names_of([*self.states, *self.inputs, *self.parameters]))
        self._dead_times = DeadTimes(
            self.dead_times,
            names_of(self.states),
            names_of(self.inputs),
            names_of(self.parameters),
            names_of(self.outputs),
            self.dt,
            self.continuous,
        )
        self.delay = max(self.delay, self._dead_times.longest)
        try:
            self._cached_equations  # noqa: B018 - report a mistake in the equations now
        except Exception as error:
            if "truth value" not in str(error):
                raise
            raise ValueError(
                "The equations use `if`, `min` or `max` on a symbol. Use casadi.if_else, "
                "casadi.fmin and casadi.fmax."
            ).with_traceback(error.__traceback__) from None
        self._state_of(self.initial)
        size = np.abs(self._state_of(None))
        self._scale: Array = np.where((size > 0) & np.isfinite(size), size, 1.0)

    def derivatives(self, v: Fields) -> Sequence[Expr]:
        raise ValueError(f"{type(self).__name__} needs `derivatives` or `update`.")

    def update(self, v: Fields) -> Sequence[Expr] | None:
        """The next state. With `derivatives` too, it is a jump at the start of each sample."""
        return None

    def measure(self, v: Fields) -> Sequence[Expr]:
        """The outputs, from states and parameters."""
        known = names_of(self.states)
        return [getattr(v, known[position(s.name, known, "state")]) for s in self.outputs]

    def start(self) -> tuple[Array, Array]:
        x = self._cached_start.copy()
        return x, evaluate(self.equations.output, x, self.nominal_parameters)[0]

    def step(self, x: Array, u: Array, p: Array) -> tuple[Array, Array]:
        return self.stepper()(x, u, p)

    def stepper(self) -> Stepper:
        return transition.stepper(self._cached_integration, self.state_names)

    def replace(self, **nominal: float) -> Self:
        other = super().replace(**nominal)
        vars(other)["_cached_equations"] = self._cached_equations
        return other

    def steady_state(self, guess: Mapping[str, float] | None = None, **values: float) -> Array:
        """The equilibrium state nearest to `guess`, with inputs or parameters set by keyword."""
        plant = self.replace(**values)
        return self.settle(self._state_of(guess), plant.nominal_input, plant.nominal_parameters)

    def linearise(self, guess: Mapping[str, float] | None = None, **values: float) -> Any:
        """A python-control StateSpace about `steady_state`. It is continuous if the plant is, and
        has no dead times."""
        import control
        from scipy.linalg import expm

        from ..core.python_control import labels

        plant = self.replace(**values)
        x = self.steady_state(guess, **values)
        equations = self.equations

        def slopes(law: ca.Function, *at: Array) -> Array:
            """By the first two arguments, side by side."""
            given = law.sx_in()
            return slopes_at(law(*given), ca.vertcat(*given[:2]), given, at)

        at = (x, plant.nominal_input, plant.nominal_parameters)
        size = len(x)
        sampled = not self.continuous or bool(self._dead_times.registers)
        law = slopes(equations.jump if sampled else equations.rate, *at)
        for share, rate in equations.pieces if sampled and self.continuous else ():
            # d/dt (x, u) = (A x + B u, 0), so the exponential of that matrix samples it exactly.
            flow = expm(
                share * self.dt * np.pad(slopes(rate, *at), ((0, len(self.inputs)), (0, 0)))
            )
            law = flow[:size, :size] @ law + np.pad(flow[:size, size:], ((0, 0), (size, 0)))
        return control.ss(
            *np.hsplit(law, [size]),
            slopes(equations.output, x, at[2])[:, :size],
            0,
            self.dt * sampled,
            states=labels(self.state_names),
            inputs=labels(names_of(self.inputs)),
            outputs=labels(names_of(self.outputs)),
        )

    def settle(self, x: Array, u: Array, p: Array) -> Array:
        """Newton's method on the equilibrium conditions, from `x`."""
        steady, found = evaluate(self.settling, x, u, p)
        if found[0]:
            return steady
        raise ValueError(
            f"{type(self).__name__} has no steady state near its nominal states for the inputs "
            f"{u.tolist()}. Give nominal states closer to one, or give `initial`."
        )

    @property
    def state_names(self) -> tuple[str, ...]:
        """Those of `states`, and then of what the dead times hold."""
        return (*names_of(self.states), *self._dead_times.registers)

    @property
    def past_values(self) -> PastValues:
        return self._dead_times.past_values

    @property
    def state_scale(self) -> Array:
        """It does not follow the nominal inputs, so that `replace` needs no new code."""
        return self._scale

    @property
    def continuous(self) -> bool:
        return type(self).derivatives is not EquationPlant.derivatives

    @property
    def equations(self) -> PlantEquations:
        return self._cached_equations

    @property
    def implicit(self) -> bool:
        return self._cached_integration.implicit

    @property
    def settling(self) -> ca.Function:
        """(x, u, p) -> the steady state that Newton's method reaches, and whether it found one."""
        return settling(self.equations, self.dt, tuple(self.state_scale))

    def _state_of(self, values: Mapping[str, float] | None) -> Array:
        x = nominal_of(self.states)
        for name, value in (values or {}).items():
            x[position(name, names_of(self.states), "state")] = number(value, f"The state {name!r}")
        x = np.pad(x, (0, len(self._dead_times.registers)))
        fill = self.equations.without_history
        return evaluate(fill, x, self.nominal_input, self.nominal_parameters)[0]

    @cached_property
    def _cached_integration(self) -> transition.Integration:
        implicit = self.continuous and (self.stiff or self._fastest_rate() * self.dt > STIFF_FROM)
        scale = tuple(self.state_scale)
        return transition.Integration(self.equations, self.dt, scale, self.continuous, implicit)

    def _fastest_rate(self) -> float:
        """One over the shortest time constant at the nominal point."""
        given = self.equations.rate.sx_in()
        own = slice(len(self.states))
        at = self._state_of(self.initial), self.nominal_input, self.nominal_parameters
        slopes = slopes_at(self.equations.rate(*given)[own], given[0][own], given, at)
        return float(-np.linalg.eigvals(np.nan_to_num(slopes, posinf=0, neginf=0)).real.min())

    @cached_property
    def _cached_start(self) -> Array:
        return self.steady_state() if self.initial is None else self._state_of(self.initial)

    @cached_property
    def _cached_equations(self) -> PlantEquations:
        groups = {"x": self.states, "u": self.inputs, "p": self.parameters}
        symbols = {key: ca.SX.sym(key, len(group)) for key, group in groups.items()}
        named = {
            key: {signal.name: symbols[key][i] for i, signal in enumerate(group)}
            for key, group in groups.items()
        }
        v = Fields(**named["x"], **named["u"], **named["p"])
        size = len(self.states)
        jump = self.update(v)
        rates = self.derivatives(v) if self.continuous or jump is None else [0.0] * size
        after = symbols["x"] if jump is None else _column(jump, size, "update")
        y = _column(self.measure(Fields(**named["x"], **named["p"])), len(self.outputs), "measure")
        rate = _column(rates, size, "derivatives")
        return self._dead_times.added_to(symbols["x"], symbols["u"], symbols["p"], after, rate, y)


def _column(values: Sequence[Expr], size: int, method: str) -> Expr:
    column = ca.SX(ca.vertcat(*values) if isinstance(values, Sequence) else values)
    if column.shape != (size, 1):
        raise ValueError(f"`{method}` must return {size} expressions, not {column.numel()}.")
    if holds_nan(column):
        raise ValueError(
            f"`{method}` gives NaN, as `math` functions and `float` do on a symbol. "
            "Use casadi.exp, casadi.sqrt, casadi.if_else and the like."
        )
    return column
