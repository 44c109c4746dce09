"""Records taken under feedback: telling them, and what their outputs know of each other."""

from collections.abc import Sequence

import numpy as np

from ..core.types import Array
from ..data.window import Window, held
from .linear_algebra import solve
from .records import Scaled, rows_in

OUTPUT_AGES, MOST_DRIVER_AGES, ROWS_PER_REGRESSOR = 3, 24, 12
USUAL_MOVES = 0.9
"""The largest tenth of the moves are left out: they are an operator's, or follow a setpoint."""
EXPLAINED = 0.25
"""Of the usual moves' variance. The field trials' PI loops give 0.5 to 0.9."""
BEYOND_DOUBT = 3.0
"""Times what chance gives in Granger's test. Under a large dither, feedback explains little."""


def shows_feedback(records: Sequence[Scaled], inputs: int) -> bool:
    """Whether the outputs explain an input's moves, beyond what the drivers' own past does.

    An input that has already acted on its row's output would pass that test too. So the earlier
    outputs alone must also help by more than chance, which is Granger's test.
    """
    outputs, drivers = records[0][0].shape[1], records[0][1].shape[1]
    ages = min(MOST_DRIVER_AGES, 2 + rows_in(records) // (50 * drivers))
    window = Window((ages,) * drivers + (OUTPUT_AGES,) * outputs, (), ())
    rows = (window.rows(np.hstack([v, held(y)]), v[:, :0]) for y, v in records)
    past, present = map(np.vstack, zip(*rows, strict=True))
    if len(past) <= 2 * window.size:
        return False
    by_chance = OUTPUT_AGES * outputs * np.log(len(past)) / len(past)
    sets = past[:, : ages * drivers], past, np.hstack([past, present[:, drivers:]])
    for i in range(inputs):
        moves = present[:, i] - past[:, i * ages]
        usual = np.abs(moves) <= np.quantile(np.abs(moves), USUAL_MOVES)
        alone, with_earlier, with_all = (_unexplained(x[usual], moves[usual]) for x in sets)
        needed = 1 if with_all < (1 - EXPLAINED) * alone else BEYOND_DOUBT
        if np.log(alone / with_earlier) > needed * by_chance:
            return True
    return False


def _unexplained(x: Array, y: Array) -> float:
    x = np.column_stack([np.ones(len(x)), x])
    return float(np.var(y - x @ np.linalg.lstsq(x, y)[0])) + 1e-10


def innovations_of(records: Sequence[Scaled]) -> tuple[list[Array], int]:
    """What the past of all signals leaves unexplained of each output, and how many ages that took.
    It is 0 where it is not known."""
    outputs, drivers = records[0][0].shape[1], records[0][1].shape[1]
    ages = int(
        np.clip(rows_in(records) // (ROWS_PER_REGRESSOR * (outputs + drivers)), 1, MOST_DRIVER_AGES)
    )
    window = Window((ages,) * outputs, (ages,) * drivers, (0,) * drivers)
    tables = [
        np.column_stack([y[1:], window.regressors(held(y), v)[:-1], np.ones(len(y) - 1)])
        for y, v in records
    ]
    y, x = np.hsplit(np.nan_to_num(held(np.vstack(tables))), [outputs])
    weights = solve(x.T @ x, x.T @ y)
    errors = (table[:, :outputs] - table[:, outputs:] @ weights for table in tables)
    return [np.pad(np.nan_to_num(each), ((1, 0), (0, 0))) for each in errors], ages
