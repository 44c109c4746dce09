"""Refitting without one block of the record at a time, to see errors on unseen data."""

from dataclasses import replace

import numpy as np

from ..core.system import Noise
from ..estimation.forecasting import Track
from ..models.learned import LearnedDynamics
from ..models.model import Model
from .assembly import assembled
from .held_out_run import HeldOutRun, calibration_of, validation_of
from .refinement import relaxed
from .search import MANY
from .segments import Scaled, thinned
from .training import Candidate, Trainer
from .training_data import TrainingData

REFIT_ITERATIONS = 7
FOLD_ORDER = (3, 1, 2, 0)
WANTED_ROWS, MOST_ROWS, WARMUP, KEPT_ROWS = 2000, 6000, 50, 800


def held_out_runs(
    data: TrainingData, trainer: Trainer, best: Candidate, noise: Noise, refine: bool
) -> list[HeldOutRun]:
    records, measured = thinned(data.records, MOST_ROWS), thinned(data.measured, MOST_ROWS)
    design, found = best.design, []
    for fold in FOLD_ORDER[: -(-4 * WANTED_ROWS // sum(len(y) for y, _ in records))]:
        rest, blocks = _split(records, fold)
        others = replace(trainer, records=rest)
        if others.windows(design) <= design.window.size + 2:
            others = replace(trainer, records=records)
        refit = assembled(data, others, _refitted(others, best, refine), noise)
        for (y, v), (start, end) in zip(measured, blocks, strict=True):
            first = max(start - WARMUP, 0)
            warmup = max(start - first, min(WARMUP, (end - start) // 3), 1)
            track = Track.of(y[first:end], v[first:end], design.window.depth, design.lead)
            if len(track.y) > warmup + 1 and np.isfinite(track.y[:warmup]).any(axis=0).all():
                found.append(HeldOutRun.of(refit.system, track, warmup, trainer.stable))
    if not found:
        raise ValueError("Too few samples in a row to check a model on. Give longer records.")
    return found


def validated(
    data: TrainingData, trainer: Trainer, best: Candidate, linear: Candidate, refine: bool
) -> Model:
    """The finished model, with its held-out results beside those of the best linear one."""
    table = np.vstack([np.hstack([v, y]) for y, v in data.measured])
    rows = table[:: -(-len(table) // KEPT_ROWS)].round(4)

    def tested(candidate: Candidate, refine: bool) -> tuple[LearnedDynamics, list[HeldOutRun]]:
        dynamics = assembled(data, trainer, candidate)
        found = held_out_runs(data, trainer, candidate, dynamics.noise, refine)
        return replace(dynamics, calibration=calibration_of(found)), found

    units = data.first.time_unit, data.first.units
    dynamics, straight = tested(linear, refine=True)
    baseline = Model(dynamics, validation_of(straight, straight, rows), *units, linear.design.lead)
    if best is linear:
        return baseline
    dynamics, found = tested(best, refine)
    validation = validation_of(found, straight, rows)
    return Model(dynamics, validation, *units, best.design.lead, baseline=baseline)


def _split(records: list[Scaled], fold: int) -> tuple[list[Scaled], list[tuple[int, int]]]:
    blocks = [(len(y) * fold // 4, len(y) * (fold + 1) // 4) for y, _ in records]
    parts = [
        (y[rows], v[rows])
        for (y, v), (start, end) in zip(records, blocks, strict=True)
        for rows in (slice(start), slice(end, None))
    ]
    return [(y, v) for y, v in parts if len(y) > 1], blocks


def _refitted(trainer: Trainer, best: Candidate, refine: bool) -> Candidate:
    if best.stand_in:
        return trainer.train(best.stand_in, MANY)
    fit = replace(best.fit.on(trainer.segments(best.design)), damping=1e-7)
    return trainer.improve(
        Candidate(best.design, relaxed(fit, REFIT_ITERATIONS) if refine else fit), 0
    )
