"""Placing spare populations where the plant stays beyond the training data."""

import casadi as ca
import numpy as np

from ..codegen.buffers import Buffers, Scalar, state
from ..codegen.expressions import all_of
from ..codegen.statements import Results
from ..core.types import Array, Expr
from ..networks.spares import REACH

STEPS_TO_PLACE, STEPS_TO_TRUST = 2, 12
"""One novel window may be noise. A dozen are more than a local linear model has weights."""
NARROWEST, WIDTH_PER_DISTANCE = 0.7, 0.25
"""In spreads. Farther from the data its spreads say less, and a spare must cover more."""


class PlacementBuffers(Buffers):
    visits: Array = state("spares")
    uncovered_steps: Scalar = state()
    """Novel windows in a row that no spare reaches."""


def place(
    window: Expr, centres: Expr, sharpness: Expr, trusted: Expr, visits: Expr, uncovered_steps: Expr
) -> Results:
    """Count a novel window toward the spare that reaches it, or in time place a new one.

    `centres` has a column for each spare. `new_spare` is 1 for the one that is placed, if any.
    """
    placed = sharpness > 0
    size = window.numel()
    offsets = ca.repmat(window, 1, sharpness.numel()) - centres
    widths_away = ca.if_else(placed, ca.sqrt(ca.sum1(offsets**2).T / size) * sharpness, np.inf)
    covered = ca.mmin(widths_away) < REACH
    visited, waited = covered * _first_least(widths_away), (1 - covered) * (uncovered_steps + 1)
    # Once all are placed, only a long stay is worth giving up the least visited one.
    placing = waited >= ca.if_else(all_of(placed), STEPS_TO_TRUST, STEPS_TO_PLACE)
    new = placing * _first_least(ca.if_else(placed, visits, -1))
    width = ca.fmax(NARROWEST, WIDTH_PER_DISTANCE * ca.sqrt(ca.sumsqr(window) / size))
    visits = (visits + visited) * (1 - new)
    return {
        "centres": centres + offsets @ ca.diag(new),
        "sharpness": ca.if_else(new, 1 / width, sharpness),
        "trusted": ca.if_else(visited + new, visits >= STEPS_TO_TRUST, trusted),
        "visits": visits,
        "uncovered_steps": waited * (1 - placing),
        "covered": covered,
        "placing": placing,
        "new_spare": new,
        "new_width": width,
    }


def stretch_known_range(
    signal_columns: tuple[int, ...], known_range: Expr, window: Expr, covered: Expr
) -> Results:
    low, high = ca.horzsplit(known_range)
    signals = window[list(signal_columns)]
    stretched = ca.horzcat(ca.fmin(low, signals), ca.fmax(high, signals))
    return {"known_range": ca.if_else(covered, stretched, known_range)}


def _first_least(values: Expr) -> Expr:
    """1 in that place, and 0 in the others."""
    least = values == ca.mmin(values)
    return least * (ca.cumsum(least) == 1)
