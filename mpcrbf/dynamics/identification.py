"""From records to a model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ..core.progress import progress
from ..core.signals import count
from ..core.system import Group, Noise, disturbance_gain
from ..core.types import Array
from ..data.dataset import Dataset
from ..data.window import Counts, Window
from ..networks.novelty import Density
from .forecasting import Track, fitted_noise
from .model import Model
from .recurrence import Recurrence
from .screening import experiments_of
from .search import SOME, Search
from .segments import Scaled
from .training import Candidate, Design, Trainer

SEARCH_ROWS, FINAL_ROWS = 5000, 100_000
NOVELTY_BLUR = 0.05
"""Step tests hold inputs still, so without this a controller's small moves would all be novel."""


def identify(
    data: Dataset | Sequence[Dataset],
    lags: Counts | None = None,
    populations: int | None = None,
    seed: int = 0,
    *,
    delays: Counts | None = None,
    lead: bool | None = None,
    stable: bool = True,
) -> Model:
    """Learn a model from one record or several. What is left out is chosen from the data."""
    experiments = experiments_of(data)
    first = experiments[0]
    u = Group.of(first.inputs, np.vstack([e.u for e in experiments]))
    y = Group.of(first.outputs, np.vstack([e.y for e in experiments]))
    d = Group.of(first.disturbances, np.vstack([e.d for e in experiments]))
    records = [(y.scale(e.y), np.hstack([u.scale(e.u), d.scale(e.d)])) for e in experiments]
    window = Window.named(y.names, u.names + d.names, 2 if lags is None else lags, delays or 0)
    size = 1 if populations is None else count(populations, "populations", 1, 64)
    chosen = {"lags": lags, "populations": populations, "delays": delays, "lead": lead}
    free = {name for name, value in chosen.items() if value is None}
    # These matrices are small: threads only contend, and would make results vary with the cores.
    with threadpool_limits(1), progress("Identifying") as report:
        trainer = Trainer(_sampled(records, SEARCH_ROWS), stable, seed)
        search = Search(trainer, Design(window, size, lead=bool(lead)), free, report)
        best = search.nonlinear(search.linear())
        if sum(len(outputs) for outputs, _ in records) > SEARCH_ROWS:
            trainer = replace(trainer, records=_sampled(records, FINAL_ROWS))
            wider = best.fit.on(trainer.segments(best.design))
            best = trainer.improve(replace(best, fit=wider), SOME)
        return _assembled(trainer, best, first, (u, y, d))


def _sampled(records: list[Scaled], rows: int) -> list[Scaled]:
    """At most about that many rows, in long stretches spread over all records."""
    total = sum(len(y) for y, _ in records)
    if total <= rows:
        return records
    length = 1000
    starts = [(y, v, k) for y, v in records for k in range(0, len(y), length)]
    wanted = max(1, rows * len(starts) // total)
    picked = [starts[round(i)] for i in np.linspace(0, len(starts) - 1, wanted)]
    return [(y[k : k + length], v[k : k + length]) for y, v, k in picked]


def _assembled(
    trainer: Trainer, best: Candidate, like: Dataset, groups: tuple[Group, Group, Group]
) -> Model:
    design, fit, (u, y, d) = best.design, best.fit, groups
    x, targets = fit.segments.measured()
    linear = trainer.train(replace(design, populations=1), 0)
    spread = replace(design, populations=int(np.clip(len(x) // (10 * x.shape[1]), 1, 8)))
    mixture = trainer.mixture(spread, x, targets, floor=1e-5)
    density = Density.calibrated(mixture.marginal(np.arange(x.shape[1]), NOVELTY_BLUR), x)
    parts = fit.basis, fit.weights, linear.fit.weights[1:], x.min(axis=0), x.max(axis=0), density
    core = Recurrence(design.window, len(u), *parts)
    origin = np.zeros(len(y)), np.zeros(len(u)), np.zeros(len(d))
    gain = disturbance_gain(core.equations, core.theta, core.rest(*origin), *origin[1:])
    white = fit.mean_square(np.diff(fit.residuals, axis=1)) / 2 + 1e-10
    guess = Noise(white, 0 * white, 0 * white, _resolution(trainer.records), gain)
    model = Model(core, mixture, guess, u, y, d, like.dt, like.time_unit, like.units, design.lead)
    records = _sampled(list(trainer.records), 2000)
    tracks = [Track.of(*record, design.window.depth, design.lead) for record in records]
    return replace(model, noise=fitted_noise(model.system, tracks))


def _resolution(records: Sequence[Scaled]) -> Array:
    """The smallest gap between readings, where readings repeat as a quantised sensor's do."""
    result = []
    for readings in np.vstack([y for y, _ in records]).T:
        levels = np.unique(readings[~np.isnan(readings)].round(9))
        result.append(np.diff(levels).min() if 1 < len(levels) < len(readings) / 2 else 0.0)
    return np.array(result)
