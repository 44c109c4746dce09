"""Ranking the rungs by one criterion, their held-out forecasts, for each output."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..core.types import Array
from ..models.block import Block
from ..models.learned import LearnedDynamics
from ..models.review import Attempt
from .assembly import Assembler
from .candidate import Candidate
from .held_out import HeldOut, held_out_tracks
from .records import FOLDS, Scaled, rows_in
from .rung_names import NETWORKS, REGRESSION, RUNGS

FOLD_ORDER = (3, 1, 2, 0)
WANTED_ROWS, ORIGINS = 2000, 400
"""Of a long record, only enough folds are held out to give these rows, and forecasts from these."""
LEAST_GAIN = 0.01
"""A higher rung has to lower the score by this share, since it is slower and extrapolates worse."""
NEAR_PRICE = 2.0
"""A loop's stability rests on the first steps, which a network may give up to follow a load.
What it loses there is charged this many times more."""
MATCH = 0.02
"""A channel model that may have been misled has to be shown within this share of the regression."""
FEEDBACK_MARGIN = 0.1
"""Under feedback many gains predict alike, and the regression allows most. It must win by this."""


@dataclass
class Ladder:
    """`measured` are the rows that the candidates were fitted to, as the sensors gave them."""

    assemble: Assembler
    measured: list[Scaled]
    feedback: bool
    rungs: dict[str, list[Candidate]] = field(default_factory=dict)
    """By name. A rung's candidates share no output, and the lowest rung's cover them all."""
    _refits: dict[tuple[Candidate, int], Block] = field(default_factory=dict)
    _tested: dict[object, tuple[LearnedDynamics, HeldOut]] = field(default_factory=dict)

    def best(self, allowed: Sequence[str]) -> list[Candidate]:
        """Candidates that cover each output once."""
        lowest, *higher = [name for name in self._names if name in allowed] or self._names[:1]
        chosen = self.rungs[lowest]
        if not higher:
            return chosen
        to_beat = self._log_scores(lowest)
        for name in higher:
            scores = self._log_scores(name)
            for candidate in self.rungs[name]:
                own = list(candidate.outputs)
                rival = next(each for each in chosen if own[0] in each.outputs)
                gains, near_gains = (to_beat - scores)[..., own].mean(axis=2)
                if name in NETWORKS and not self.feedback:
                    gains += NEAR_PRICE * min(near_gains.mean(), 0)
                if self._wins(name, candidate, rival, gains):
                    chosen = _with([candidate], chosen)
                    to_beat[..., own] = scores[..., own]
        return chosen

    def attempts(self, chosen: Sequence[Candidate]) -> Iterator[Attempt]:
        for name in self._names:
            for each in self.rungs[name]:
                score = float(np.exp(self._log_scores(name)[0][:, list(each.outputs)].mean()))
                sizes = len(each.block.basis), each.parameters
                yield Attempt(each.outputs, name, *sizes, score, each in chosen)

    def tested(self, candidates: Sequence[Candidate]) -> tuple[LearnedDynamics, HeldOut]:
        """The model of these, and how its refits do, through its own filter, on the stretches that
        each has left out."""
        rows = rows_in(self.measured)
        folds = FOLD_ORDER[: -(-FOLDS * WANTED_ROWS // rows)]
        # All are tested on the same rows: those in which the deepest window reaches no gap.
        depth = max(each.block.window.depth for own in self.rungs.values() for each in own)
        tracks = {fold: held_out_tracks(self.measured, fold, depth) for fold in folds}
        blind = sum(track.blind[at:].sum() for own in tracks.values() for track, at in own)
        if (key := (blind, *candidates)) not in self._tested:
            dynamics, parts = self.assemble(candidates), []
            stride = max(1, rows * len(folds) // (FOLDS * ORIGINS))
            for fold in folds:
                blocks = tuple(self._refit(candidate, fold) for candidate in candidates)
                system = replace(dynamics, narx=replace(dynamics.narx, blocks=blocks)).system
                for track, warmup in tracks[fold]:
                    parts.append(HeldOut.along(system, track, warmup, dynamics.stable, stride))
            self._tested[key] = dynamics, HeldOut.joined(parts)
        return self._tested[key]

    @property
    def _names(self) -> list[str]:
        return [name for name in RUNGS if self.rungs.get(name)]

    def _wins(self, rung: str, candidate: Candidate, rival: Candidate, gains: Array) -> bool:
        """`gains` are in the log score, for each part of the data. A higher rung has to win by more
        than their standard error (Breiman's rule). But a rival that misses what the regression
        sees has the burden of proof."""
        gain, doubt = gains.mean(), np.std(gains, ddof=1) / np.sqrt(len(gains))
        if rung == REGRESSION and self.feedback:
            return bool(gain > max(FEEDBACK_MARGIN, doubt))
        if candidate.sees_more_than(rival):
            return bool(gain + doubt > MATCH)
        return bool(gain > max(LEAST_GAIN, doubt))

    def _log_scores(self, rung: str) -> Array:
        """The whole scores, and those of the first steps: (2, parts, outputs). Candidates do not
        affect each other, so one model tests all of a rung's."""
        held_out = self.tested(_with(self.rungs[rung], self.rungs[self._names[0]]))[1]
        scores = held_out.scores(self.feedback, self.assemble.stable)
        return np.asarray(np.log([scores, held_out.near_scores()]))

    def _refit(self, candidate: Candidate, fold: int) -> Block:
        if (key := (candidate, fold)) not in self._refits:
            self._refits[key] = candidate.without_fold(fold)
        return self._refits[key]


def _with(new: Sequence[Candidate], others: Sequence[Candidate]) -> list[Candidate]:
    """The `new` candidates, and the `others` for the outputs that those leave."""
    taken = {output for each in new for output in each.outputs}
    kept = [each for each in others if taken.isdisjoint(each.outputs)]
    return sorted([*new, *kept], key=lambda each: each.outputs)
