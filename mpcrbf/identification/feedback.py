"""Whether a record was taken under feedback."""

from collections.abc import Sequence

import numpy as np

from ..core.types import Array
from ..data.window import Window, held
from .records import Scaled, rows_in

OUTPUT_AGES, MOST_DRIVER_AGES = 3, 24
USUAL_MOVES = 0.9
"""The largest tenth of the moves are left out: they are an operator's, or follow a setpoint."""
EXPLAINED = 0.25
"""Of the usual moves' variance. The field trials' PI loops give 0.5 to 0.9."""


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
        if np.log(alone / with_earlier) > by_chance and with_all < (1 - EXPLAINED) * alone:
            return True
    return False


def _unexplained(x: Array, y: Array) -> float:
    x = np.column_stack([np.ones(len(x)), x])
    return float(np.var(y - x @ np.linalg.lstsq(x, y)[0])) + 1e-10
