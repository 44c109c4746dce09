"""Taking the dead time that all inputs share out of the optimisation.

For `lead` samples the outputs follow from moves that are already made. So MPC only predicts across
those, and plans on a shorter model, whose input acts at once and whose state has no slot for it.
"""

from dataclasses import dataclass

import casadi as ca
import numpy as np

from mpcrbf.core.system import Equations
from mpcrbf.core.types import Expr


@dataclass(frozen=True)
class Shortened:
    """The functions are as in `Equations`, on the `kept` entries of its state."""

    lead: int
    kept: list[int]
    step: ca.Function
    output: ca.Function
    step_without_spares: ca.Function | None


def shortened(equations: Equations, longest: int) -> Shortened:
    ages = _ages(equations)
    states = equations.states
    inputs = equations.inputs
    lead = min(_shared_dead_time(equations, ages), longest)
    if lead < 1:
        functions = equations.step, equations.output, equations.step_without_spares
        return Shortened(0, list(range(states)), *functions)
    others = [i for i in range(states - inputs) if i not in ages or ages[i][1] > lead + 1]
    _, u, d, b, theta = equations.symbols()
    x = ca.SX.sym("x", len(others) + inputs)
    whole = ca.SX.zeros(states)
    whole[others] = x[: len(others)]
    for slot, (source, age) in ages.items():
        if age in (lead, lead + 1):
            whole[slot] = u[source] if age == lead else x[len(others) + source]

    def on_kept(step: ca.Function) -> ca.Function:
        after: Expr = step(whole, 0, d, b, theta)
        return ca.Function("step", [x, u, d, b, theta], [ca.vertcat(after[others], u)])

    lean = equations.step_without_spares
    return Shortened(
        lead,
        [*others, *range(states - inputs, states)],
        on_kept(equations.step),
        ca.Function("output", [x, d, theta], [equations.output(whole, d, theta)]),
        None if lean is None else on_kept(lean),
    )


def _ages(equations: Equations) -> dict[int, tuple[int, int]]:
    """For each entry of the state that is just a past input: which input, and how old it is."""
    at = equations.symbols()
    copies: dict[int, list[int]] = {}
    for slot, value in enumerate(ca.vertsplit(equations.step(*at))):
        if value.is_symbolic():
            copies.setdefault(value.element_hash(), []).append(slot)
    ages, x = {}, ca.vertsplit(at.x)
    waiting = [(symbol, source, 1) for source, symbol in enumerate(ca.vertsplit(at.u))]
    for symbol, source, age in waiting:
        for slot in copies.get(symbol.element_hash(), []):
            ages[slot] = source, age
            waiting.append((x[slot], source, age + 1))
    return ages


def _shared_dead_time(equations: Equations, ages: dict[int, tuple[int, int]]) -> int:
    """The age of the newest input that the model does anything with, but pass it on."""
    at = equations.symbols()
    computed = equations.step(*at)[[i for i in range(equations.states) if i not in ages]]
    if ca.depends_on(computed, at.u):
        return 0
    by_step, by_output = (
        np.flatnonzero(ca.which_depends(value, at.x, 1, False)).tolist()
        for value in (computed, equations.output(at.x, at.d, at.theta))
    )
    read = [ages[slot][1] for slot in by_step if slot in ages]
    return min(read + [ages[slot][1] - 1 for slot in by_output if slot in ages], default=0)
