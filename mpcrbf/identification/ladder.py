"""Ranking the rungs by one criterion, their held-out forecasts, for each group of outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.types import Array
from ..models.block import Block
from ..models.learned import LearnedDynamics
from .assembly import Assembler
from .candidate import Candidate
from .held_out import HeldOut, held_out_tracks
from .records import FOLDS, Scaled, rows_in
from .rung_names import LINEAR_RUNGS

FOLD_ORDER = (3, 1, 2, 0)
WANTED_ROWS, ORIGINS = 2000, 400
"""Of a long record, only enough folds are held out to give these rows, and forecasts from these."""
LEAST_GAIN = 0.01
"""A higher rung has to lower the score by this share, since it is slower and extrapolates worse."""
LEAST_JOINT_GAIN = 0.1
"""A joint linear model's many lags can forecast a nonlinear plant a little better, and yet control
it much worse."""

Rungs = dict[str, Sequence[Candidate]]
"""For one group of outputs: by name, from the simplest up, the candidates that cover it."""


@dataclass
class Ladder:
    """`measured` are the rows that the candidates were fitted to, as the sensors gave them."""

    groups: list[Rungs]
    assemble: Assembler
    measured: list[Scaled]
    feedback: bool
    _refits: dict[tuple[int, int], Block] = field(default_factory=dict)
    _tested: dict[tuple[str, ...], tuple[LearnedDynamics, HeldOut]] = field(default_factory=dict)

    def best(self, allowed: Sequence[str]) -> tuple[str, ...]:
        """A rung for each group, of those that are `allowed` if it has any."""
        choice = []
        for number, rungs in enumerate(self.groups):
            best, *others = [name for name in rungs if name in allowed] or list(rungs)[:1]
            for name in others:
                gains = self._log_scores(number, best) - self._log_scores(number, name)
                if _clear(gains, LEAST_JOINT_GAIN if name in LINEAR_RUNGS else LEAST_GAIN):
                    best = name
            choice.append(best)
        return tuple(choice)

    def score(self, group: int, rung: str) -> float:
        return float(np.exp(self._log_scores(group, rung)[0]))

    def _log_scores(self, group: int, rung: str) -> Array:
        """Groups do not affect each other, so one model tests this rung for all that have it."""
        choice = tuple(rung if rung in rungs else next(iter(rungs)) for rungs in self.groups)
        scores = self.tested(choice)[1].scores(self.feedback, self.assemble.stable)
        outputs = [output for candidate in self.groups[group][rung] for output in candidate.outputs]
        return np.asarray(np.log(scores[:, outputs]).mean(axis=1))

    def candidates(self, choice: Sequence[str]) -> list[Candidate]:
        return [
            each for rungs, name in zip(self.groups, choice, strict=True) for each in rungs[name]
        ]

    def tested(self, choice: tuple[str, ...]) -> tuple[LearnedDynamics, HeldOut]:
        """The model with those rungs, and how its refits do, through its own filter, on the
        stretches that each has left out."""
        if choice not in self._tested:
            candidates, rows = self.candidates(choice), rows_in(self.measured)
            dynamics, parts = self.assemble(candidates), []
            folds = FOLD_ORDER[: -(-FOLDS * WANTED_ROWS // rows)]
            stride = max(1, rows * len(folds) // (FOLDS * ORIGINS))
            for fold in folds:
                blocks = tuple(self._refit(candidate, fold) for candidate in candidates)
                system = replace(dynamics, narx=replace(dynamics.narx, blocks=blocks)).system
                for track, warmup in held_out_tracks(self.measured, fold, self._depth):
                    parts.append(HeldOut.along(system, track, warmup, dynamics.stable, stride))
            self._tested[choice] = dynamics, HeldOut.joined(parts)
        return self._tested[choice]

    @property
    def _depth(self) -> int:
        """The deepest window's, so that all rungs are tested on the same rows."""
        everyone = (each for rungs in self.groups for own in rungs.values() for each in own)
        return max(candidate.block.window.depth for candidate in everyone)

    def _refit(self, candidate: Candidate, fold: int) -> Block:
        if (key := (id(candidate), fold)) not in self._refits:
            self._refits[key] = candidate.without_fold(fold)
        return self._refits[key]


def _clear(gains: Array, least: float) -> bool:
    """Breiman's rule: a higher rung has to win by more than the standard error of its gain."""
    whole, *parts = gains
    return bool(whole > max(least, np.std(parts, ddof=1) / np.sqrt(len(parts))))
