"""MPC's weights, penalties, prices and targets, as the numbers of its scaled problem."""

import casadi as ca
import numpy as np

from mpcrbf.codegen.expressions import any_of, finite, largest, scaled
from mpcrbf.codegen.statements import Results
from mpcrbf.core.derived import Derived
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.types import Expr
from mpcrbf.models.dynamics import Dynamics

from ..law import Weights
from ..settings import numbers_by_name
from .posing import TuningBuffers
from .settings import MPCSettings
from .steady_state import EconomicBuffers

PULL = 0.01
"""Toward the best steady state, against the largest output weight: it hardly bends a transient."""
SMALLEST_MOVE_WEIGHT = 1e-8
"""It keeps the Riccati sweep's Cholesky factor defined."""
PENALTY, PENALTY_PER_RANK = 1e3, 30.0
"""Of a spread's violation of an output limit. To be exact it must exceed the limit's multiplier,
which with weights of at most 1 is of the order of the horizon."""
HARD_RANKS = 2
"""How far a limit on inputs alone outranks any other. The limiter then makes it exact."""
ROW_TOLERANCE, EXACT_ROW_TOLERANCE = 1e-5, 5e-10
"""How closely limits are met, in spreads: far below any noise, since limits at neighbouring samples
have a high gain to the first move. The second, for `Dynamics.exact`, takes twice the work."""
LINEAR_WARINESS = 0.1
"""Against 1 for a curved model. A small test gives a linear one, which must serve beyond it."""


def write_weights(
    settings: MPCSettings,
    dynamics: Dynamics,
    derived: Derived,
    derived_signals: SignalGroup,
    stated: Weights,
    tuning: TuningBuffers,
    economics: EconomicBuffers,
) -> None:
    """Everything is checked first, so that a refused change leaves the numbers as they were."""
    inputs = dynamics.system.inputs
    free = settings.free_moves(settings.steps)
    tracked = SignalGroup.joined(dynamics.system.outputs, derived_signals)
    weights = settings.output_weights(tracked)
    move_weights = settings.input_move_weights(inputs)
    ranks, hard = settings.ranks(tracked), derived.hard_among_tracked
    priced = inputs.names + tracked.names
    unstated = np.full(len(inputs), np.nan)
    prices = numbers_by_name(settings.prices, priced, np.zeros(len(priced)), "prices", -np.inf)
    targets = numbers_by_name(settings.targets, inputs.names, unstated, "targets", -np.inf)
    pull = numbers_by_name(settings.target_weights, inputs.names, unstated, "target_weights")
    if prices.any() and not pull.any():
        raise ValueError("Prices act through `target_weights`, so those cannot all be 0.")

    stated.stated_weights[:], stated.stated_move_weights[:] = weights, move_weights
    economics.stated_prices[:], economics.stated_targets[:] = prices, targets
    economics.stated_target_weights[:], tuning.free[:, 0] = pull, free
    tuning.emphasis[:-1] = 1.0
    tuning.emphasis[-1] = float(settings.terminal_weight)
    tuning.penalties[:] = PENALTY * PENALTY_PER_RANK ** np.where(
        hard, ranks.max() + HARD_RANKS, ranks
    )
    wariness = LINEAR_WARINESS if dynamics.linear else 1.0
    tuning.wariness.value = wariness * (bool(settings.wary) and dynamics.learned)
    tuning.tolerance.value = float(settings.tolerance)
    tuning.row_tolerance.value = EXACT_ROW_TOLERANCE if dynamics.exact else ROW_TOLERANCE


def scale_weights(
    stated_weights: Expr,
    stated_move_weights: Expr,
    stated_prices: Expr,
    stated_targets: Expr,
    stated_target_weights: Expr,
    u_scaling: Expr,
    y_scaling: Expr,
    derived_scaling: Expr,
) -> Results:
    """Only ratios matter, so the largest weight becomes 1 and the penalties keep their rank. So do
    the largest price and the largest target weight. `pull_weights` draw the inputs toward the
    steady state's."""
    inputs = u_scaling[:, 1]
    tracked = ca.vertcat(y_scaling, derived_scaling)[:, 1]
    weights = stated_weights * tracked**2
    move_weights = stated_move_weights * inputs**2
    cost_unit = largest(ca.vertcat(weights, move_weights))

    default = PULL * largest(weights)
    pull = ca.if_else(finite(stated_target_weights), stated_target_weights * inputs**2, default)
    targeted = finite(stated_targets)

    prices = stated_prices * ca.vertcat(inputs, tracked)
    of_inputs, of_tracked = ca.vertsplit(prices, [0, inputs.numel(), prices.numel()])
    no_price_on_moves = ca.DM.zeros(inputs.numel())
    return {
        "cost_unit": cost_unit,
        "output_weights": weights / cost_unit,
        "move_weights": ca.fmax(move_weights / cost_unit, SMALLEST_MOVE_WEIGHT),
        "pull_weights": ca.logic_or(targeted, any_of(prices != 0)) * pull / cost_unit,
        "prices": ca.vertcat(of_inputs, no_price_on_moves, of_tracked) / largest(prices),
        "targets": ca.if_else(targeted, scaled(stated_targets, u_scaling), 0),
        "target_weights": targeted * pull / largest(targeted * pull),
    }
