"""A step's status as one number, which Python and exported C both report from."""

from enum import IntFlag

from mpcrbf.codegen.expressions import any_of
from mpcrbf.codegen.statements import Results
from mpcrbf.core.types import Expr


class StatusBit(IntFlag):
    """The first nine are the fields of `Status`. For the others, Python raises an error."""

    SOLVE_FAILED = 1
    SAMPLE_REJECTED = 2
    NOVEL = 4
    LIMITS = 8
    OUTSIDE_LIMITS = 16
    MISMATCH = 32
    SATURATED = 64
    OUT_OF_SERVICE = 128
    UNCONVERGED = 256
    OUT_OF_PATIENCE = 512
    BAD_SETTING = 1024
    NOT_STARTED = 2048


WARNINGS = StatusBit.NOVEL | StatusBit.SATURATED | StatusBit.OUT_OF_SERVICE
"""Those that leave `Status.ok` true."""


def note_status(
    failed_solves: Expr,
    steps_waited: Expr,
    doubtful_steps: Expr,
    rejected_steps: Expr,
    novelty: Expr,
    giving_way: Expr,
    outside_limits: Expr,
    mismatch: Expr,
    saturated: Expr,
    idle: Expr,
    out_of_service: Expr,
    unconverged: Expr,
) -> Results:
    causes = {
        StatusBit.SOLVE_FAILED: [failed_solves],
        StatusBit.SAMPLE_REJECTED: [steps_waited, doubtful_steps, rejected_steps],
        StatusBit.NOVEL: [novelty > 1],
        StatusBit.LIMITS: [giving_way],
        StatusBit.OUTSIDE_LIMITS: [outside_limits],
        StatusBit.MISMATCH: [mismatch],
        StatusBit.SATURATED: [saturated],
        StatusBit.OUT_OF_SERVICE: [idle, out_of_service],
        StatusBit.UNCONVERGED: [unconverged],
    }
    return {"status_bits": sum(int(bit) * any_of(*flags) for bit, flags in causes.items())}
