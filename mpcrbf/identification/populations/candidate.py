"""A trained network as a block of the model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...core.types import Array, Mask
from ...models.block import Block, extent_of
from ...networks.basis import Basis, is_linear
from ..candidate import Candidate, OutputNoise
from ..records import FOLDS, Scaled, selected, without_fold
from .fit import Fit
from .refinement import relaxed
from .responses import LONGEST_WAIT, NetworkResponses
from .search import BRIEF
from .training import SEGMENT, TUNING_ROUNDS, Trainer

REFIT_STEPS = 4

Recipe = Callable[[Array, Array], tuple[Basis, Array]]
"""From windows and their targets to a basis and its weights."""


@dataclass(frozen=True, eq=False)
class PopulationCandidate(Candidate):
    drivers: tuple[int, ...]
    trainer: Trainer
    fit: Fit
    recipe: Recipe | None = None
    """For a network that is not refined: all there is to fitting it."""

    @cached_property
    def block(self) -> Block:
        return self._block_of(self.fit)

    @cached_property
    def noise(self) -> list[OutputNoise]:
        """A free run's fit assumed that there was no load, but a controller needs to know. Errors
        in a few corners must not set its pace everywhere: its filter widens when it meets them."""
        fit = self.trainer.tracking(self.fit) if self.fit.observer.variances.free_run else self.fit
        for _ in range(TUNING_ROUNDS):
            fit = fit.calmed()
        noise = fit.observer.variances
        return [
            OutputNoise(*own)
            for own in zip(noise.sensor, noise.process, noise.load, noise.load_pole, strict=True)
        ]

    @property
    def parameters(self) -> int:
        return len(self.fit.parameters)

    @property
    def stable(self) -> bool:
        return self.trainer.stable

    @cached_property
    def testable(self) -> bool:
        """Whether each fold leaves enough whole windows to refit it."""
        window = self.fit.segments.window
        rests = (self._trainer_on(without_fold(self.records, fold)) for fold in range(FOLDS))
        return all(rest.segments(window).whole.sum() > window.size + 2 for rest in rests)

    def without_fold(self, fold: int) -> Block:
        rest = self._trainer_on(without_fold(self.records, fold))
        segments = rest.segments(self.fit.segments.window, max(SEGMENT, self.fit.segments.steps))
        if not self.testable:
            raise ValueError("Too few samples in a row to check a network on. Give longer records.")
        if self.recipe:
            return self._block_of(
                Fit.begin(segments, *self.recipe(*segments.measured()), rest.variances)
            )
        return self._block_of(relaxed(self.fit.on(segments), REFIT_STEPS, rest.stable))

    def on(self, records: list[Scaled]) -> "PopulationCandidate":
        trainer = self._trainer_on(records)
        segments = trainer.segments(self.fit.segments.window, max(SEGMENT, self.fit.segments.steps))
        if self.recipe:
            fit = Fit.begin(segments, *self.recipe(*segments.measured()), trainer.variances)
        else:
            fit = trainer.improved(self.fit.on(segments), BRIEF).fit
        return replace(self, records=records, fit=fit)

    def step_responses(self, steps: int) -> Array:
        return self._responses(self._reviewed, steps).means

    def response_errors(self, steps: int) -> Array:
        return self._responses(self._reviewed, steps).errors

    def turns_back(self, steps: int) -> Mask:
        return self._responses(self._reviewed, steps).turns_back & self.stable

    @cached_property
    def _reviewed(self) -> Fit:
        """Where a step takes the outputs beyond the data, as on an integrator, the backbone is what
        responds."""
        if is_linear(self.fit.basis) or not self.stable:
            return self.fit
        near = self._responses(self.fit, LONGEST_WAIT).stay_near_the_data
        return self.fit if near else self._backbone

    def _responses(self, fit: Fit, steps: int) -> NetworkResponses:
        drivers = np.vstack([v for _, v in self.trainer.records])
        return NetworkResponses(fit, drivers, steps, self.stable)

    def _trainer_on(self, records: list[Scaled]) -> Trainer:
        own = selected(records, self.outputs, self.drivers)
        free_run = self.fit.observer.variances.free_run
        return replace(self.trainer, records=own, free_run=free_run)

    def _block_of(self, fit: Fit) -> Block:
        window = fit.segments.window
        backbone = (fit if is_linear(fit.basis) else self._backbone).weights[1:]
        no_curves = (None,) * (len(self.outputs) + len(self.drivers))
        network = fit.basis, np.ascontiguousarray(fit.weights), backbone
        return Block(
            self.outputs,
            self.drivers,
            window,
            no_curves,
            *network,
            *extent_of(fit.basis, fit.segments.measured()[0]),
        )

    @cached_property
    def _backbone(self) -> Fit:
        return self.trainer.linear(self.fit.segments.window, 1).fit
