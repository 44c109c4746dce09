"""Choosing the window and the populations by cross-validated free-run error."""

import operator
from collections.abc import Callable
from dataclasses import replace

from .dead_time import response_spans, shows_feedback
from .ensemble import distilled, linear_designs, member_designs
from .neighbours import Neighbours, first_networks, with_window, without_lead
from .training import FREE_RUN, SMOOTH, Candidate, Design, Trainer

POPULATIONS = (4, 8, 12, 16)
FEW, SOME, MANY = 5, 10, 24
"""Iterations of refinement."""
EFFORT, EFFORT_PER_SIGNAL = 6.0, 6.0
"""Nominal seconds for one input and one output, and for each further signal."""
MOST_PARAMETERS = 900
LEAST_RICHNESS = 3e-4
EXACT = 2e-6
NONLINEAR_GAIN = 0.95
LEAD_GAIN, LEAD_GAIN_IN_CLOSED_LOOP = 0.9, 0.5
"""Feedback also makes a row's input look informative, so then only a large gain counts."""
UNCERTAIN, SCARCE = 1.03, 1.4
"""How many times larger a block's error is when it is left out of the fit."""
FEWEST_MEMBERS, MOST_MEMBERS = 4, 24


class StructureSearch:
    """`start` holds what the user chose, and `free` names what is left to choose."""

    def __init__(
        self, trainer: Trainer, start: Design, free: set[str], report: Callable[[str], None]
    ) -> None:
        self.trainer, self.start, self.free, self.report = trainer, start, free, report
        self.rows = sum(len(y) for y, _ in trainer.records)
        self.outputs = len(start.window.output_lags)
        self.spans = response_spans(trainer.aligned(start.lead))
        self.neighbours = Neighbours(free, self.spans, self.rows if trainer.stable else 0)
        if not self.trainer.windows(start) > start.window.size + 2:
            raise ValueError(
                f"Too few samples in a row: {self.trainer.windows(start)} whole windows, for "
                f"{start.window.size} regressors. Give a longer record, one with fewer gaps, or "
                "smaller `lags` and `delays`."
            )
        self.closed_loop = shows_feedback(trainer.records)
        self.budget = EFFORT + EFFORT_PER_SIGNAL * (self.outputs + len(start.window.delays) - 2)
        self.tried: dict[Design, float] = {}

    def linear(self) -> Candidate:
        self.report("linear models")
        designs = [replace(self.start, populations=1)]
        if "delays" in self.free and any(first for first, _ in self.spans):
            delayed = with_window(designs[0], delays=tuple(d for d, _ in self.spans))
            designs += [delayed] * self._affordable(delayed)
        best = min((self._trained(design, SOME) for design in designs), key=_score)
        if "lags" in self.free:
            # A high order can be much better although the orders on the way to it are not.
            lags = {"output_lags": (6,) * self.outputs, "driver_lags": (6,) * len(self.spans)}
            if self._affordable(high := with_window(best.design, **lags)):
                best = self._challenge(best, high, SOME)
        return self._climb(self._lengthened(best), 0.2)

    def nonlinear(self, linear: Candidate) -> Candidate:
        """The best network, or `linear` if the data support nothing more."""
        asked = "populations" not in self.free
        if self.start.populations == 1 if asked else linear.score < EXACT:
            return linear
        size = min(self.start.populations, POPULATIONS[0]) if asked else POPULATIONS[0]
        self.report(f"{size} populations")
        limit = self.trainer.effort.spent + 0.3 * self.budget
        starts: list[Candidate] = []
        for design in first_networks(
            linear, size, self.free, self.rows if self.trainer.stable else 0
        ):
            design = design if asked or self._affordable(design) else replace(design, populations=2)
            wanted = self._affordable(design) and self.trainer.effort.spent < limit
            if design not in self.tried and (wanted or (asked and not starts)):
                starts.append(self._trained(design, SOME))
        if not starts:
            return self.finished(linear)
        best = min(
            starts,
            key=lambda start: (
                start.score * start.design.window.size**0.05 * _handicap(start.design)
            ),
        )
        if asked or best.error < linear.error:
            best = self._lengthened(self._lead_confirmed(self._grow(best)))
        if asked:
            return best
        if best.error < linear.error * NONLINEAR_GAIN**2 and best.cross_validation_ratio > SCARCE:
            distilled_model = self._by_ensemble(best, linear)
            if distilled_model:
                return distilled_model
        return best if best.score < linear.score * NONLINEAR_GAIN else self.finished(linear)

    def finished(self, linear: Candidate) -> Candidate:
        """Unless the data pin a linear model down, average several."""
        best = self._polished(linear, MANY)
        if best.cross_validation_ratio < UNCERTAIN:
            return best
        self.report("an ensemble")
        designs = filter(self._affordable, linear_designs(best.design, self.free))
        members = [best, *(self._trained(design, SOME) for design in designs)]
        members = [m for m in members if m.score < best.score * best.cross_validation_ratio**4]
        return (len(members) >= FEWEST_MEMBERS and distilled(self.trainer, members, SOME)) or best

    def _grow(self, best: Candidate) -> Candidate:
        """Populations come before lags: long windows can stand in for them, at a higher cost."""
        best = self._polished(best, SOME)
        asked = "populations" not in self.free
        sizes = (self.start.populations,) if asked else POPULATIONS[1:]
        for size in sizes:
            self.report(f"{size} populations")
            design, before = replace(best.design, populations=size), best
            if asked or (self._affordable(design) and self._within_budget(design, MANY)):
                larger = self.trainer.adapt(best, design, MANY)
                best = larger if asked or larger.score < 0.997 * best.score else best
            if size == sizes[0]:
                self.report("lags and dead times")
                best = self._climb(best, 0.35)
            if best.score > 0.95 * before.score:
                break
        # Gates that were shaped on a small window may suit a grown one badly.
        for draw in (1, 2):
            fresh = replace(
                best.design,
                populations=min(best.design.populations + 4, POPULATIONS[-1]),
                widening=SMOOTH,
                draw=draw,
            )
            worthwhile = not asked and UNCERTAIN**3 < best.cross_validation_ratio < SCARCE
            if worthwhile and self._affordable(fresh) and self._within_budget(fresh, 3 * MANY):
                best = min(best, self._trained(fresh, 2 * MANY), key=_score)
        return self._polished(best, MANY if self._within_budget(best.design, MANY) else FEW)

    def _lead_confirmed(self, best: Candidate) -> Candidate:
        """A false lead would put the controller one sample out, so it is tried once more."""
        if not (best.design.lead and "lead" in self.free):
            return best
        causal = self.trainer.adapt(best, without_lead(best.design, self.free), SOME)
        return best if best.score < causal.score * LEAD_GAIN else causal

    def _lengthened(self, best: Candidate) -> Candidate:
        """Where errors build up beyond one segment, train on longer ones."""
        if best.design.length >= FREE_RUN // 2 or best.error < 1.15 * best.fit.error:
            return best
        design = replace(best.design, length=FREE_RUN // 2)
        return min(best, self._note(self.trainer.adapt(best, design, SOME)), key=_score)

    def _by_ensemble(self, best: Candidate, linear: Candidate) -> Candidate | None:
        """Its members are the smallest networks that do nearly as well as the best."""
        self.report("an ensemble")
        size = best.design.populations
        for populations in sorted({min(3, size), size}):
            design = replace(best.design, populations=populations)
            if not self._within_budget(design, (FEWEST_MEMBERS + 4) * MANY):
                return None
            designs = member_designs(design, self.free, self.rows)
            members = [self._trained(next(designs), MANY) for _ in range(2)]
            if min(map(_score, members)) < best.score * best.cross_validation_ratio**0.7:
                break
        while len(members) < MOST_MEMBERS and self._within_budget(design, 4 * MANY):
            members.append(self._trained(next(designs), MANY))
        if sorted(map(_score, members))[len(members) // 4] >= linear.score:
            return None
        return distilled(self.trainer, members, MANY)

    def _climb(self, best: Candidate, share: float) -> Candidate:
        """Try each kind of change in turn, and follow one for as long as it helps."""
        limit, design = self.trainer.effort.spent + share * self.budget, None
        while design != best.design:
            design = best.design
            for move in self.neighbours.kinds():
                options = list(move(best.design))
                while options and self.trainer.effort.spent < limit:
                    option = options.pop(0)
                    if option not in self.tried and self._affordable(option):
                        best = self._challenge(best, option, FEW)
                        options = list(move(option)) if best.design == option else options
        return best

    def _challenge(self, best: Candidate, design: Design, iterations: int) -> Candidate:
        trial = self.trainer.adapt(best, design, iterations)
        if design.populations == 1:
            trial = min(trial, self._trained(design, iterations), key=lambda c: c.error)
        self._note(trial)
        if self._beats(trial, best):
            # The gain may be that of the extra iterations alone.
            best = self._polished(best, iterations)
        return trial if self._beats(trial, best) else best

    def _beats(self, new: Candidate, old: Candidate) -> bool:
        """A larger window has to earn its cost in every control step."""
        growth = new.design.window.size / old.design.window.size
        price = 0.03 if new.design.populations == 1 else 0.15
        # Scores from scarce data are themselves uncertain.
        needed: float = 0.99 * max(growth, 1) ** -price * old.cross_validation_ratio**-0.2
        if growth < 1 and old.cross_validation_ratio < 1.05:
            needed = growth**-0.02
        if any(map(operator.gt, new.design.window.delays, old.design.window.delays)):
            needed *= 0.98  # a dead time that is too long hides a response from the controller
        needed *= _handicap(old.design) / _handicap(new.design)
        if new.design.lead and not old.design.lead:
            needed = min(needed, LEAD_GAIN_IN_CLOSED_LOOP if self.closed_loop else LEAD_GAIN)
        return new.error < old.score * needed and new.score < old.score * needed

    def _trained(self, design: Design, iterations: int) -> Candidate:
        return self._note(self.trainer.train(design, iterations))

    def _note(self, candidate: Candidate) -> Candidate:
        self.tried[candidate.design] = candidate.error
        return candidate

    def _polished(self, candidate: Candidate, iterations: int) -> Candidate:
        other = self.trainer.improve(candidate, iterations)
        return candidate if other.fit is candidate.fit else min(candidate, other, key=_score)

    def _within_budget(self, design: Design, iterations: int) -> bool:
        effort = self.trainer.effort
        each = effort.per_iteration(self.rows * self.outputs, self._parameters(design))
        return effort.spent + iterations * each < self.budget

    def _parameters(self, design: Design) -> int:
        columns = self.outputs + (design.populations > 1)
        return design.populations * (design.window.size + 1) * columns

    def _affordable(self, design: Design) -> bool:
        most = min(MOST_PARAMETERS, self.trainer.windows(design) * self.outputs / 4)
        if self._parameters(design) > most:
            return False
        # Lags that the test cannot tell apart would fit its few frequencies, and no others.
        many = design.populations == 1 and max(design.window.driver_lags) > 2
        return not many or self.trainer.richness(design) > LEAST_RICHNESS


def _handicap(design: Design) -> float:
    """Gates that go by filtered inputs are misled by any disturbance that shifts the input needed
    for an output, so such a network has to be much the more accurate."""
    return 1.5 if design.window.filters and design.populations > 1 else 1.0


def _score(candidate: Candidate) -> float:
    return candidate.score
