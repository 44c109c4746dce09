"""A closed loop of the exported functions on the controller's own model, for C to replay."""

from dataclasses import dataclass

import numpy as np

from mpcrbf.codegen.kernel import evaluate
from mpcrbf.core.system import System
from mpcrbf.core.types import Array

from .program import ExportedProgram

SETPOINTS, HOLD = (0.0, 0.7, -0.7, 0.2), 50
"""In spreads from the start; and the samples that each lasts, past the dead time."""
MISSING, SPIKE, SPIKE_SIZE = 20, 80, 8.0
"""The samples at which the readings are at fault, and the spike's size in spreads."""
TOLERANCE = 1e-4
"""Of a move, in the input's spreads. Fused arithmetic and another maths library change the last
digits, and the solver magnifies that."""


@dataclass(frozen=True)
class Recording:
    """A row a sample, in the signals' own units. `applied` is the move before."""

    y: Array
    setpoint: Array
    disturbance: Array
    applied: Array
    move: Array
    status: Array


def record(program: ExportedProgram, system: System, economic: bool) -> Recording:
    """If it is `economic`, the last stretch has no setpoints, which leaves the prices free."""
    equations, theta, given = system.equations, system.theta, program.arguments
    levels = np.repeat([*SETPOINTS, *[np.nan] * economic], HOLD + system.longest_delay)
    noise = np.random.default_rng(0).normal(size=(len(levels), equations.outputs))
    noise *= np.sqrt(system.noise.sensor)
    noise[MISSING], noise[SPIKE] = np.nan, SPIKE_SIZE
    no_load, d = np.zeros(equations.outputs), np.zeros(equations.disturbances)
    x = system.rest(no_load, np.zeros(equations.inputs), d)
    y = start = evaluate(equations.output, x, d, theta)[0]

    program.call.c_given[:], given.c_u[:] = 1, system.inputs.centre
    given.c_y[:] = system.outputs.unscale(y + noise[0])
    program.run("restart")
    move, rows = program.arrays["move"], []
    for level, error in zip(levels, noise, strict=True):
        d[:] = -0.5 * np.nan_to_num(level)
        given.c_y[:], given.c_setpoint[:] = map(system.outputs.unscale, (y + error, start + level))
        given.c_disturbance[:] = system.disturbances.unscale(d)
        program.run("step")
        row = given.c_y, given.c_setpoint, given.c_disturbance, given.c_u, move
        rows.append([*map(np.copy, row), program.call.c_status.value])
        given.c_u[:] = move
        x = evaluate(equations.step, x, system.inputs.scale(move), d, no_load, theta)[0]
        y = evaluate(equations.output, x, d, theta)[0]
    return Recording(*map(np.array, zip(*rows, strict=True)))
