"""Choosing the window and the populations by cross-validated free-run error.

Effort is counted in arithmetic, not seconds, so the result does not depend on the machine's speed.
"""

from collections.abc import Callable
from dataclasses import replace

from .dead_time import response_spans, shows_feedback
from .neighbours import Neighbours, with_window
from .training import SHARP, Candidate, Design, Trainer

POPULATIONS = (4, 8, 12, 16)
FEW, SOME, MANY = 5, 10, 24
"""Iterations of refinement."""
MOST_PARAMETERS = 900
EXACT = 2e-6
NONLINEAR_GAIN = 0.95
LEAD_GAIN, LEAD_GAIN_IN_CLOSED_LOOP = 0.9, 0.5
"""Feedback also makes a row's input look informative, so then only a large gain counts."""


class Search:
    """`start` holds what the user chose, and `free` names what is left to choose."""

    def __init__(
        self, trainer: Trainer, start: Design, free: set[str], report: Callable[[str], None]
    ) -> None:
        self.trainer, self.start, self.free, self.report = trainer, start, free, report
        self.rows = sum(len(y) for y, _ in trainer.records)
        self.outputs = len(start.window.output_lags)
        self.spans = response_spans(trainer.aligned(start.lead))
        self.neighbours = Neighbours(free, self.spans, self.rows if trainer.stable else 0)
        self.closed_loop = shows_feedback(trainer.records)
        self.budget = 2.0 * (self.outputs + len(start.window.delays) - 1)
        self.spent = 0.0
        self.tried: dict[Design, float] = {}

    def linear(self) -> Candidate:
        self.report("linear models")
        designs = [replace(self.start, populations=1)]
        if "delays" in self.free and any(first for first, _ in self.spans):
            designs.append(with_window(designs[0], delays=tuple(d for d, _ in self.spans)))
        return self._climb(self._best_of(designs), 0.2)

    def nonlinear(self, linear: Candidate) -> Candidate:
        """The best network, or `linear` if the data support nothing more."""
        asked = "populations" not in self.free
        if self.start.populations == 1 if asked else linear.score < EXACT:
            return linear
        size = min(self.start.populations, POPULATIONS[0]) if asked else POPULATIONS[0]
        plain = full = replace(linear.design, populations=size)
        if "lags" in self.free:
            lags = tuple(max(2, n) for n in plain.window.driver_lags)
            plain = with_window(
                plain, output_lags=(2,) * self.outputs, driver_lags=lags, filters=()
            )
        designs = dict.fromkeys([plain, replace(plain, widening=SHARP), full])
        usable = [design for design in designs if asked or self._affordable(design)]
        if not usable:
            return linear
        self.report(f"{size} populations")
        best = self._best_of(usable)
        if asked or best.score < linear.score:
            best = self._grow(best)
        return best if asked or best.score < linear.score * NONLINEAR_GAIN else linear

    def _grow(self, best: Candidate) -> Candidate:
        """Populations come before lags: long windows can stand in for them, at a higher cost."""
        best = self._polished(best, SOME)
        sizes = POPULATIONS[1:] if "populations" in self.free else (self.start.populations,)
        for size in sizes:
            self.report(f"{size} populations")
            design, before = replace(best.design, populations=size), best
            if "populations" not in self.free:
                best = self.trainer.adapt(best, design, MANY)
            elif self._affordable(design):
                larger = self.trainer.adapt(best, design, MANY)
                best = larger if larger.score < 0.997 * best.score else best
            if size == sizes[0]:
                self.report("lags and dead times")
                best = self._climb(best, 1.0)
            if best.score > 0.95 * before.score:
                break
        return self._polished(best, MANY)

    def _climb(self, best: Candidate, share: float) -> Candidate:
        """Try each kind of change in turn, and follow one for as long as it helps."""
        limit, design = self.spent + share * self.budget, None
        while design != best.design:
            design = best.design
            for move in self.neighbours.kinds():
                options = list(move(best.design))
                while options and self.spent < limit:
                    option = options.pop(0)
                    if option not in self.tried and self._affordable(option):
                        best = self._challenge(best, option)
                        options = list(move(option)) if best.design == option else options
        return best

    def _challenge(self, best: Candidate, design: Design) -> Candidate:
        trial = self.trainer.adapt(best, design, FEW)
        self.tried[design] = trial.fit.error
        self.spent += self._cost(design)
        if self._beats(trial, best):
            # The gain may be that of the extra iterations alone.
            best = self._polished(best, FEW)
            self.spent += self._cost(best.design)
        return trial if self._beats(trial, best) else best

    def _beats(self, new: Candidate, old: Candidate) -> bool:
        """A larger window has to earn its cost in every control step."""
        growth = new.design.window.size / old.design.window.size
        price = 0.03 if new.design.populations == 1 else 0.15
        needed: float = 0.99 * growth**-price if growth >= 1 else growth**-0.01
        if new.design.lead and not old.design.lead:
            needed = LEAD_GAIN_IN_CLOSED_LOOP if self.closed_loop else LEAD_GAIN
        return new.fit.error < old.score * needed and new.score < old.score * needed

    def _best_of(self, designs: list[Design]) -> Candidate:
        candidates = [self.trainer.train(design, SOME) for design in designs]
        self.tried |= {candidate.design: candidate.fit.error for candidate in candidates}
        return min(candidates, key=lambda candidate: candidate.score)

    def _polished(self, candidate: Candidate, iterations: int) -> Candidate:
        other = self.trainer.improve(candidate, iterations)
        return (
            other if other.fit is not candidate.fit and other.score < candidate.score else candidate
        )

    def _cost(self, design: Design) -> float:
        """Roughly the seconds that a few iterations take on one core."""
        size = self._parameters(design)
        return 0.03 + self.rows * self.outputs * size * (1e-7 + 3e-10 * size)

    def _parameters(self, design: Design) -> int:
        columns = self.outputs + (design.populations > 1)
        return design.populations * (design.window.size + 1) * columns

    def _affordable(self, design: Design) -> bool:
        rows = len(self.trainer.segments(design).measured()[0])
        return self._parameters(design) <= min(MOST_PARAMETERS, rows * self.outputs / 4)
