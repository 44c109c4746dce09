"""MPC's weights, penalties, prices and targets, as the numbers of its scaled problem."""

import numpy as np

from mpcrbf.core.derived import Derived
from mpcrbf.core.scaling import SignalGroup
from mpcrbf.core.types import Array
from mpcrbf.models.dynamics import Dynamics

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
    tuning: TuningBuffers,
    economics: EconomicBuffers,
) -> None:
    """Everything is checked first, so that a refused change leaves the numbers as they were."""
    inputs, outputs = dynamics.system.inputs, dynamics.system.outputs
    tracked, free = (
        SignalGroup.joined(outputs, derived_signals),
        settings.free_moves(settings.steps),
    )
    weights = settings.output_weights(tracked) * tracked.spread**2
    move_weights = settings.input_move_weights(inputs) * inputs.spread**2
    ranks, hard = settings.ranks(tracked), derived.hard_among_tracked
    signals = SignalGroup.joined(inputs, tracked)
    prices = numbers_by_name(
        settings.prices, signals.names, 0 * signals.spread, "prices", least=-np.inf
    )
    targets = numbers_by_name(
        settings.targets, inputs.names, np.nan * inputs.spread, "targets", least=-np.inf
    )
    default = PULL * (weights.max() or 1.0) * inputs.spread**-2
    pull = (
        numbers_by_name(settings.target_weights, inputs.names, default, "target_weights")
        * inputs.spread**2
    )

    if prices.any() and not pull.any():
        raise ValueError("Prices act through `target_weights`, so those cannot all be 0.")

    # Only ratios matter, so the largest weight becomes 1 and the penalties keep their rank.
    size, targeted = max(weights.max(), move_weights.max()) or 1.0, ~np.isnan(targets)
    tuning.output_weights[:], tuning.free[:, 0] = weights / size, free
    tuning.emphasis[:-1], tuning.emphasis[-1] = 1.0, float(settings.terminal_weight)
    tuning.move_weights[:] = np.maximum(move_weights / size, SMALLEST_MOVE_WEIGHT)
    tuning.pull_weights[:] = (targeted | prices.any()) * pull / size
    tuning.penalties[:] = PENALTY * PENALTY_PER_RANK ** np.where(
        hard, ranks.max() + HARD_RANKS, ranks
    )
    wariness = LINEAR_WARINESS if dynamics.linear else 1.0
    tuning.wariness.value = wariness * (bool(settings.wary) and dynamics.learned)
    tuning.tolerance.value = float(settings.tolerance)
    tuning.row_tolerance.value = EXACT_ROW_TOLERANCE if dynamics.exact else ROW_TOLERANCE
    of_moves = np.zeros(len(inputs))
    economics.prices[:] = np.insert(_largest_as_one(prices * signals.spread), len(inputs), of_moves)
    economics.targets[:] = np.nan_to_num(inputs.scale(targets))
    economics.target_weights[:] = _largest_as_one(targeted * pull)


def _largest_as_one(values: Array) -> Array:
    return np.asarray(values / (np.abs(values).max() or 1.0))
