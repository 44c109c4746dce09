"""Refitting a network with made-up records, where it claims what the data do not show."""

from dataclasses import replace

import numpy as np

from ..records import Scaled
from .chatter import chatter_records
from .fit import Fit
from .search import FULL
from .segments import Segments
from .steady_gain import reversal_records
from .training import Trainer

CONTRADICTED = 1.15
"""If mending a reversal raises the error this much, the data showed it after all."""
NEARLY_LINEAR = 0.1
"""The made-up response to chatter is linear. It spoils the network of a strongly curved plant."""


def constrained(trainer: Trainer, fit: Fit, real: Segments, linear_error: float = np.inf) -> Fit:
    """The result is on the `real` segments, whatever the trainer's records are. `linear_error` is
    that of a linear model's free run, in spreads."""

    def guided(fit: Fit, made_up: list[Scaled]) -> Fit:
        free_run = fit.observer.variances.free_run
        guide = replace(trainer, records=[*trainer.records, *made_up], free_run=free_run)
        return guide.improved(fit.on(guide.segments(fit.segments.window)), FULL).fit.on(real)

    fit, kept = fit.on(real), []
    if steady := reversal_records(fit, trainer.records):
        trial = guided(fit, steady)
        if trial.error < CONTRADICTED * fit.error:
            fit, kept = trial, steady
    if linear_error < NEARLY_LINEAR and (calm := chatter_records(fit, trainer.records)):
        fit = guided(fit, [*kept, *calm])
    return fit
