"""Simulating one sample of a plant's equations, or saying why that cannot be done.

An adaptive integrator does nearly every sample. It stalls where the equations chatter, as with dry
friction, and where they turn stiff. Those samples take fixed steps, or else the other integrator.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from ..codegen.compiler import STEPS_BETWEEN_POLLS
from ..codegen.kernel import Kernel, evaluate, library_of
from ..core.interrupts import reraise_interrupt
from ..core.plant import PlantError, Stepper
from ..core.types import Array
from .integration import runge_kutta
from .plant_equations import PlantEquations

TOLERANCE = 1e-9
"""Of the adaptive integrators, in scaled states: far below any sensor's noise."""
QUICK_STEPS, PATIENT_STEPS = 500, 20_000
"""The most that they take in a sample, at the first and at the last attempt."""
FIXED_STEPS, AGREEMENT = (256, 2048, 16384), 1e-3
"""Fixed steps are refined until two results agree this well, in scaled states."""
BLOWN_UP = 1e4
"""How many times over a scaled state must grow within one sample."""


@dataclass(frozen=True)
class Integration:
    """States are divided by `scale`, so that one tolerance suits any units."""

    equations: PlantEquations
    dt: float
    scale: tuple[float, ...]
    continuous: bool
    implicit: bool
    most_steps: int = QUICK_STEPS


def stepper(integration: Integration, state_names: Sequence[str]) -> Stepper:
    code = _transition(integration)
    library = library_of(code)
    state, inputs, parameters = (np.zeros(code.size1_in(i)) for i in range(3))
    after, y = (np.zeros(code.size1_out(i)) for i in range(2))
    compiled = library.load()
    transition = Kernel(compiled or code, [state, inputs, parameters], [after, y])
    interpreted_steps = itertools.count(1)

    def step(x: Array, u: Array, p: Array) -> tuple[Array, Array]:
        nonlocal compiled
        state[:], inputs[:], parameters[:] = x, u, p
        due = compiled is None and next(interpreted_steps) % STEPS_BETWEEN_POLLS == 0
        if due and (compiled := library.build(wait=False)):
            transition.use(compiled)
        if not _succeeds(transition, y):
            after[:] = _hard_sample(integration, state_names, state, inputs, parameters)
            y[:] = evaluate(integration.equations.output, after, parameters)[0]
        return after, y

    return step


def _succeeds(transition: Kernel, y: Array) -> bool:
    y[0] = math.nan  # a failed run writes nothing, and this is far quicker to ask than CasADi
    try:
        transition.run()
    except RuntimeError:
        reraise_interrupt()
        return False
    return not (math.isnan(y[0]) and transition.failed)


def _hard_sample(
    integration: Integration, names: Sequence[str], x: Array, u: Array, p: Array
) -> Array:
    scale = np.array(integration.scale)
    coarser = np.full(len(x), np.nan)
    for steps in FIXED_STEPS:
        path = _by_fixed_steps(integration, steps, x, u, p)
        if np.isfinite(end := path[-1]).all() and np.allclose(coarser, end, AGREEMENT, AGREEMENT):
            return np.asarray(end * scale)
        coarser = end
        if not np.isfinite(end).all():
            break
    for implicit in (True, False):
        code = _transition(replace(integration, implicit=implicit, most_steps=PATIENT_STEPS))
        after, y = np.empty(len(x)), np.empty(code.size1_out(1))
        if _succeeds(Kernel(code, [x, u, p], [after, y]), y):
            return after
    raise PlantError(_cause(np.vstack([x / scale, path]), scale, names))


def _by_fixed_steps(integration: Integration, steps: int, x: Array, u: Array, p: Array) -> Array:
    """The scaled states along the sample, a row a step."""
    path = [evaluate(integration.equations.jump, x, u, p)[0][None]]
    for piece in _fixed_pieces(integration, steps):
        path.append(evaluate(piece, path[-1][-1], u, p)[0])
    return np.asarray(np.vstack(path) / integration.scale)


def _cause(path: Array, scale: Array, names: Sequence[str]) -> str:
    sound = np.isfinite(path).all(axis=1)
    last = path[max(int(sound.cumprod().sum()) - 1, 0)]
    if np.isinf(path).any() or np.abs(last).max() > BLOWN_UP * (1 + np.abs(path[0]).max()):
        return f"the state {names[np.abs(last).argmax()]!r} blew up"
    near = ", ".join(f"{name} = {v:.4g}" for name, v in zip(names[:8], last * scale, strict=False))
    if not sound.all():
        return (
            f"its equations give NaN near {near}. Guard roots, logarithms and quotients, as in "
            "sqrt(fmax(h, 0))"
        )
    return (
        f"its equations switch too abruptly to be integrated near {near}. Smooth the switch, as "
        "with tanh(v / 0.001) for sign(v), or shorten `dt`"
    )


@functools.lru_cache(maxsize=64)
def _transition(integration: Integration) -> ca.Function:
    equations, size = integration.equations, ca.DM(integration.scale)
    x, u, p = equations.jump.mx_in()
    after = equations.jump(x, u, p)
    method = "rosenbrock" if integration.implicit else "erk"
    options = {"abstol": TOLERANCE, "reltol": TOLERANCE, "show_eval_warnings": False}
    options |= {"max_num_steps": integration.most_steps}
    for share, rate in equations.pieces if integration.continuous else ():
        z, held, fixed = rate.sx_in()
        ode = {"x": z, "p": ca.vertcat(held, fixed), "ode": rate(z * size, held, fixed) / size}
        integrate = ca.integrator("integrate", method, ode, 0, share * integration.dt, options)
        after = integrate(x0=after / size, p=ca.vertcat(u, p))["xf"] * size
    results = ca.densify(after), ca.densify(equations.output(after, p))
    return ca.Function("transition", [x, u, p], results)


@functools.lru_cache(maxsize=64)
def _fixed_pieces(integration: Integration, steps: int) -> list[ca.Function]:
    """For each piece of the sample: (x, u, p) -> the state after each of so many steps."""

    def piece(duration: float, rate: ca.Function) -> ca.Function:
        x, u, p = rate.sx_in()
        after = runge_kutta(lambda z: rate(z, u, p), x, duration / steps)
        one = ca.Function("one", [x, u, p], [after])
        given = one.mx_in()
        return ca.Function("piece", given, [one.mapaccum(steps)(*given)])

    return [piece(share * integration.dt, rate) for share, rate in integration.equations.pieces]
