"""Plants given by their equations."""

import functools
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, scratch
from ..codegen.expressions import function
from ..codegen.kernel import Kernels, evaluate
from ..core.checks import number, position, require_distinct
from ..core.derived import holds_nan
from ..core.interrupts import reraise_interrupt
from ..core.plant import Plant, PlantError, Stepper
from ..core.signals import Signal, names_of, nominal_of
from ..core.types import Array, Expr, Fields
from .settling import settling

TOLERANCE = 1e-9
"""Of the integrator, in scaled states: far below any sensor's noise."""


class TransitionBuffers(Buffers):
    x: Array = scratch("states")
    u: Array = scratch("inputs")
    p: Array = scratch("parameters")
    y: Array = scratch("outputs")


class EquationPlant(Plant):
    """A plant with `states` and either `derivatives` or, in discrete time, `update`.

    Each takes `v`, which has every state, input and parameter as an attribute, and returns one
    CasADi expression a state. Outputs are the states of the same name unless `measure` is given.
    A run starts from the steady state nearest to the nominal states, unless `initial` is given.
    """

    states: Sequence[Signal] = ()
    stiff = False
    """True selects an implicit integrator."""
    initial: Mapping[str, float] | None = None
    """The state to start from, steady or not, as for a batch. States left out are nominal."""

    def __init__(self, *, initial: Mapping[str, float] | None = None, **settings: Any) -> None:
        super().__init__(**settings)
        self.initial = self.initial if initial is None else dict(initial)
        self._state_of(self.initial)
        require_distinct(names_of([*self.states, *self.inputs, *self.parameters]))
        try:
            self._cached_equations  # noqa: B018 - report a mistake in the equations now
        except Exception as error:
            if "truth value" not in str(error):
                raise
            raise ValueError(
                "The equations use `if`, `min` or `max` on a symbol. Use casadi.if_else, "
                "casadi.fmin and casadi.fmax."
            ).with_traceback(error.__traceback__) from None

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
        return x, evaluate(self.output_function, x, self.nominal_parameters)[0]

    def step(self, x: Array, u: Array, p: Array) -> tuple[Array, Array]:
        return self.stepper()(x, u, p)

    def stepper(self) -> Stepper:
        roles = "states", "inputs", "parameters", "outputs"
        buffers = TransitionBuffers(**{role: len(getattr(self, role)) for role in roles})
        method = ("rosenbrock" if self.stiff else "erk") if self.continuous else ""
        code = _transition(self._cached_sources, method, self.dt, tuple(self.state_scale))
        kernels = Kernels([buffers], transition=[code])
        transition = kernels["transition"]

        state, inputs, parameters, y = buffers.x, buffers.u, buffers.p, buffers.y

        def step(x: Array, u: Array, p: Array) -> tuple[Array, Array]:
            if x is not state:
                state[:] = x
            # A failed run writes nothing, and this NaN is far quicker to ask than CasADi.
            inputs[:], parameters[:], y[0] = u, p, math.nan
            if not kernels.compiled:
                kernels.poll()
            try:
                transition.run()
                failed = math.isnan(y[0]) and transition.failed
            except RuntimeError:
                reraise_interrupt()
                failed = True
            if failed:
                raise PlantError("its equations could not be integrated: the state blew up")
            return state, y

        return step

    def replace(self, **nominal: float) -> Self:
        other = super().replace(**nominal)
        kept = ("_cached_equations", "_cached_sources")
        vars(other).update({name: getattr(self, name) for name in kept})
        return other

    def steady_state(self, guess: Mapping[str, float] | None = None, **values: float) -> Array:
        """The equilibrium state nearest to `guess`, with inputs or parameters set by keyword."""
        plant = self.replace(**values)
        return self.settle(self._state_of(guess), plant.nominal_input, plant.nominal_parameters)

    def linearise(self, guess: Mapping[str, float] | None = None, **values: float) -> Any:
        """A python-control StateSpace about `steady_state`, continuous if the plant is."""
        import control

        plant, x = self.replace(**values), self.steady_state(guess, **values)
        law = self.rate_function if self.continuous else self.jump_function
        symbols = state, u, p = law.sx_in()
        after, y = law(*symbols), self.output_function(state, p)
        slopes = [ca.jacobian(after, state), ca.jacobian(after, u), ca.jacobian(y, state)]
        at = x, plant.nominal_input, plant.nominal_parameters
        a, b, c = (m.full() for m in ca.Function("slopes", symbols, slopes)(*at))
        labels = {role: names_of(getattr(self, role)) for role in ("states", "inputs", "outputs")}
        return control.ss(
            a, b, c, 0, 0 if self.continuous else self.dt, **{k: list(v) for k, v in labels.items()}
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
    def state_scale(self) -> Array:
        size = np.abs(nominal_of(self.states))
        return np.where(size > 0, size, 1.0)

    @property
    def continuous(self) -> bool:
        return type(self).derivatives is not EquationPlant.derivatives

    @property
    def jump_function(self) -> ca.Function:
        """(x, u, p) -> the state after `update`."""
        return self._cached_equations[0]

    @property
    def rate_function(self) -> ca.Function:
        """(x, u, p) -> dx/dt."""
        return self._cached_equations[1]

    @property
    def output_function(self) -> ca.Function:
        """(x, p) -> y."""
        return self._cached_equations[2]

    @property
    def settling(self) -> ca.Function:
        """(x, u, p) -> the steady state that Newton's method reaches, and whether it found one."""
        return settling(*self._cached_sources[:2], self.dt, tuple(self.state_scale))

    def _state_of(self, values: Mapping[str, float] | None) -> Array:
        x = nominal_of(self.states)
        for name, value in (values or {}).items():
            x[position(name, names_of(self.states), "state")] = number(value, f"The state {name!r}")
        return x

    @cached_property
    def _cached_start(self) -> Array:
        return self.steady_state() if self.initial is None else self._state_of(self.initial)

    @cached_property
    def _cached_equations(self) -> tuple[ca.Function, ca.Function, ca.Function]:
        groups = {"x": self.states, "u": self.inputs, "p": self.parameters}
        symbols = {key: ca.SX.sym(key, len(group)) for key, group in groups.items()}
        named = {
            key: {signal.name: symbols[key][i] for i, signal in enumerate(group)}
            for key, group in groups.items()
        }
        v, size = Fields(**named["x"], **named["u"], **named["p"]), len(self.states)
        jump = self.update(v)
        rates = self.derivatives(v) if self.continuous or jump is None else [0.0] * size
        after = symbols["x"] if jump is None else _column(jump, size, "update")
        y = _column(self.measure(Fields(**named["x"], **named["p"])), len(self.outputs), "measure")
        return (
            function("jump", symbols, {"after": after}),
            function("rate", symbols, {"rate": _column(rates, size, "derivatives")}),
            function("output", {"x": symbols["x"], "p": symbols["p"]}, {"y": y}),
        )

    @cached_property
    def _cached_sources(self) -> tuple[str, ...]:
        return tuple(code.serialize() for code in self._cached_equations)


@functools.lru_cache(maxsize=64)
def _transition(
    sources: tuple[str, ...], method: str, dt: float, scale: tuple[float, ...]
) -> ca.Function:
    """One sample of the plant. States are scaled so that one tolerance suits any units."""
    jump, rate, output = map(ca.Function.deserialize, sources)
    x, u, p = jump.mx_in()
    after, size = jump(x, u, p), ca.DM(scale)
    if method:
        z, held, fixed = rate.sx_in()
        ode = {"x": z, "p": ca.vertcat(held, fixed), "ode": rate(z * size, held, fixed) / size}
        options = {"abstol": TOLERANCE, "reltol": TOLERANCE, "show_eval_warnings": False}
        integrate = ca.integrator("integrate", method, ode, 0, dt, options)
        after = integrate(x0=after / size, p=ca.vertcat(u, p))["xf"] * size
    results = {"x": after, "y": output(after, p)}
    return function("integrate", {"x": x, "u": u, "p": p}, results)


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
