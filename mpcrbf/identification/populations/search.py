"""Growing a network's window and populations, for as long as its cross-validated error falls."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ...data.window import Window
from ..records import rows_in
from .poles import spectral_radius
from .training import SHARP, SMOOTH, Trained, Trainer

POPULATIONS = (4, 8, 12, 16)
MOST_LAGS, MOST_DRIVER_LAGS, MOST_PARAMETERS = 6, 12, 900
READINGS_PER_PARAMETER = 4
BRIEF, FULL = 2, 6
"""Rounds of refinement."""
ERROR_TO_BEAT = 0.995
"""More populations have to lower the error by half a percent."""
WINDOW_PRICE = 0.15
"""Twice the window has to gain 10%. It slows every control step, and a step test says
little of how its later lags answer a controller's quick moves."""
FILTER_HANDICAP = 3.0
"""Gates that follow filtered inputs are misled by any load, so they must be much the better."""
BUILDS_UP = 1.1
"""An error this much larger over long segments is worth training on them."""


@dataclass
class PopulationSearch:
    trainer: Trainer
    fixed_lags: bool
    fixed_delays: bool
    budget: float
    """In the nominal seconds of `Work`."""

    def linear(self, start: Window) -> Trained:
        """One population. Unlike the channel models, it lets outputs read each other."""
        return self._finished(self.trainer.linear(start, BRIEF))

    def first(self, start: Window, linear: Trained, populations: int | None) -> Trained | None:
        """The best of a smooth, a sharp and a switching start, if the data can feed any."""
        trainer, shortest = self.trainer, start if self.fixed_lags else _with_lags(start, -1)
        sizes = [n for n in (POPULATIONS[0], 2) if self._affordable(start, n)]
        if not (size := min(populations or 0, POPULATIONS[0]) or next(iter(sizes), 0)):
            return None
        starts = [trainer.blended(start, size, SMOOTH, BRIEF)]
        if self.within_budget(start, size, BRIEF):
            starts += [
                trainer.switching(shortest, size, 1),
                trainer.blended(start, size, SHARP, BRIEF),
            ]
        # Where two inputs give one output, past outputs cannot tell the state. Lagged inputs can.
        slowest = 1 / max(1 - spectral_radius(linear.window, linear.fit.weights), 1e-9)
        if trainer.free_run and not self.fixed_lags and 2 < slowest < rows_in(trainer.records) / 12:
            filters = (round(0.7 * slowest, 1), round(1.4 * slowest, 1))
            filtered = replace(shortest, filters=(filters,) * len(start.delays))
            starts.append(trainer.blended(filtered, size, SHARP, BRIEF))
        return self._polished(min(starts, key=_handicapped), BRIEF)

    def grown(self, best: Trained, populations: int | None) -> Trained:
        """Populations come before lags: long windows can stand in for them, at a higher cost."""
        if populations:
            best = self.trainer.split(best, populations, FULL)
            return self._finished(self._climb(best))
        climbed = self._climb(best := self._split(best))
        return self._finished(climbed if climbed.window == best.window else self._split(climbed))

    def _split(self, best: Trained) -> Trained:
        larger, window = best, best.window
        for size in (n for n in POPULATIONS if n > best.populations):
            if not (self._affordable(window, size) and self.within_budget(window, size, BRIEF)):
                break
            larger = self.trainer.split(larger, size, FULL)
            if larger.score < ERROR_TO_BEAT * best.score:
                best = larger
            elif larger.error < BUILDS_UP * best.error:  # a worse one is bad luck, not the limit
                break
        return best

    def _finished(self, best: Trained) -> Trained:
        if best.long_segments and best.error > BUILDS_UP * best.fit.error:
            return min(
                best, self.trainer.improved(best.fit.on(best.long_segments), FULL), key=_score
            )
        return self._polished(
            best, FULL if self.within_budget(best.window, best.populations, FULL) else BRIEF
        )

    def _polished(self, best: Trained, rounds: int) -> Trained:
        return min(best, self.trainer.improved(best.fit, rounds), key=_score)

    def _climb(self, best: Trained) -> Trained:
        tried, size = {best.window}, best.populations
        options = self._neighbours(best.window)
        while window := next((option for option in options if option not in tried), None):
            tried.add(window)
            if not (self._affordable(window, size) and self.within_budget(window, size, BRIEF)):
                continue
            trial = self.trainer.carried(best, window, BRIEF)
            growth = max(window.size / best.window.size, 1)
            needed = ERROR_TO_BEAT * growth**-WINDOW_PRICE
            if trial.score < needed * best.score:
                best = self._polished(best, BRIEF)  # more rounds alone may do it
            if trial.score < needed * best.score:
                best, options = trial, self._neighbours(window)
        return best

    def _neighbours(self, window: Window) -> Iterator[Window]:
        if not self.fixed_delays:
            yield replace(window, delays=tuple(delay // 2 for delay in window.delays))
            yield replace(window, delays=tuple(max(delay - 1, 0) for delay in window.delays))
        if not self.fixed_lags:
            yield replace(
                window, driver_lags=tuple(min(2 * n, MOST_DRIVER_LAGS) for n in window.driver_lags)
            )
            if max(window.output_lags) < MOST_LAGS:
                yield _with_lags(window, 1)
            yield _with_lags(window, -1)

    def within_budget(self, window: Window, populations: int, rounds: int) -> bool:
        work, readings = self.trainer.work, rows_in(self.trainer.records) * len(window.output_lags)
        return (
            work.spent + rounds * work.per_round(readings, _parameters(window, populations))
            < self.budget
        )

    def _affordable(self, window: Window, populations: int) -> bool:
        readings = self.trainer.segments(window).seen.sum()
        return bool(
            _parameters(window, populations)
            <= min(MOST_PARAMETERS, readings / READINGS_PER_PARAMETER)
        )


def _parameters(window: Window, populations: int) -> int:
    return populations * (window.size + 1) * (len(window.output_lags) + (populations > 1))


def _with_lags(window: Window, more: int) -> Window:
    def changed(lags: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(max(n + more, 1) for n in lags)

    return replace(
        window, output_lags=changed(window.output_lags), driver_lags=changed(window.driver_lags)
    )


def _score(trained: Trained) -> float:
    return trained.score


def _handicapped(trained: Trained) -> float:
    return trained.score * (FILTER_HANDICAP if trained.window.filters else 1)
