"""The fast solver's memory."""

from mpcrbf.codegen.buffers import Buffers, Scalar, scratch, state
from mpcrbf.core.types import Array


class SolverBuffers(Buffers):
    multipliers: Array = state("horizon", "rows")
    """Of each step's input, rate and output limits."""
    steps_off_setpoint: Scalar = state()
    points: Array = scratch("horizon", "point")
    gains: Array = scratch("horizon", "gains")
    merit: Array = scratch("merit")
    """The cost, then each output's violation."""
    w: Array = scratch("horizon", "inputs")
    proposal: Array = scratch("one_more", "guess")
    plan: Array = scratch("horizon", "rows")
    room_below: Array = scratch("horizon", "rows")
    room_above: Array = scratch("horizon", "rows")
    slopes: Array = scratch("horizon", "signals", "moves")
    step_size: Scalar = scratch()
    breach: Scalar = scratch()
    """How far the proposal breaks the limits."""
    miss: Scalar = scratch()
