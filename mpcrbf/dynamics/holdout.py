"""Refitting without one block of the record at a time, to see errors on unseen data."""

from dataclasses import replace

import numpy as np

from .assembly import Material, assembled
from .forecasting import Track
from .model import Model
from .refinement import relaxed
from .search import MANY
from .segments import Scaled, sampled
from .training import Candidate, Trainer
from .validation import Trial, summarised

REFIT_ITERATIONS = 7
FOLD_ORDER = (3, 1, 2, 0)
WANTED_ROWS, MOST_ROWS, WARMUP, CLOUD_ROWS = 2000, 6000, 50, 800


def held_out_trials(
    model: Model, material: Material, trainer: Trainer, best: Candidate, refine: bool = True
) -> list[Trial]:
    records, measured = sampled(material.records, MOST_ROWS), sampled(material.measured, MOST_ROWS)
    trials = []
    for fold in FOLD_ORDER[: -(-4 * WANTED_ROWS // sum(len(y) for y, _ in records))]:
        rest, blocks = _split(records, fold)
        others = replace(trainer, records=rest)
        if others.windows(best.design) <= best.design.window.size + 2:
            others = replace(trainer, records=records)
        refit = assembled(material, others, _refitted(others, best, refine), like=model)
        for (y, v), (start, end) in zip(measured, blocks, strict=True):
            first = max(start - WARMUP, 0)
            warmup = max(start - first, min(WARMUP, (end - start) // 3), 1)
            track = Track.of(y[first:end], v[first:end], model.window.depth, model.lead)
            if len(track.y) > warmup + 1 and np.isfinite(track.y[:warmup]).any(axis=0).all():
                trials.append(Trial.of(refit.system, track, warmup, trainer.stable))
    if not trials:
        raise ValueError("Too few samples in a row to check a model on. Give longer records.")
    return trials


def validated(
    material: Material, trainer: Trainer, best: Candidate, linear: Candidate, refine: bool
) -> Model:
    """The finished model, with its held-out results beside those of the best linear one."""
    table = np.vstack([np.hstack([v, y]) for y, v in material.measured])
    cloud = table[:: -(-len(table) // CLOUD_ROWS)].round(4)
    baseline = assembled(material, trainer, linear)
    straight = held_out_trials(baseline, material, trainer, linear)
    baseline = replace(baseline, validation=summarised(straight, straight, trainer.stable, cloud))
    if best is linear:
        return baseline
    model = assembled(material, trainer, best)
    trials = held_out_trials(model, material, trainer, best, refine)
    return replace(
        model, validation=summarised(trials, straight, trainer.stable, cloud), baseline=baseline
    )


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
