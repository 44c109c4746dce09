"""Growing one output's structure a step at a time, for as long as Schwarz's criterion falls."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from . import moves
from .delays import best_delay, shapes
from .fit import EXACT, ChannelFit, TooFewRowsError
from .pruning import pruned
from .series import Series
from .structure import (
    LOG_LAG,
    LOG_RATIO,
    STABLE,
    Bends,
    Channel,
    Disturbances,
    Numbers,
    Structure,
)

ITERATIONS = 15
MOST_CHANNELS = 10
"""An output with more is left to the regression: a search among them is slow, and seldom wins."""
NOTICEABLE = 0.002
"""In deviance for each row: a tenth of a percent off the innovations. On a long record, less is
significant and yet of no use."""

Move = Callable[[ChannelFit], Iterator[Structure]]


@dataclass
class ChannelSearch:
    series: Series
    delays: Sequence[int | None]
    """For each driver, what the user gave."""
    tried: set[tuple[object, ...]] = field(default_factory=set)

    def first(self, dead_times: dict[int, int]) -> ChannelFit:
        """A first-order model, with the regression's channels and `dead_times`. Those may fail, as
        with a longer dead time than it holds, so every dead time is tried too. For that, the
        disturbances are fitted alone: against their white innovations, feedback no longer passes
        for a response."""
        stable = Structure(Numbers(low=-STABLE, high=STABLE)).with_poles(np.array([0.9]))
        alone = ChannelFit.begin(self.series, stable).refined(5)
        # A load can pass for the response to slow steps, so that is also sought without one.
        quiet = Disturbances(load=LOG_RATIO.at(-np.inf), process=LOG_RATIO.at(-np.inf))
        from_rest = self.series.has_few_steps
        others = [replace(stable.with_poles(np.empty(0)), disturbances=quiet, at_rest=from_rest)]
        others += [replace(alone.structure, at_rest=True)] * from_rest
        starts = [alone, *(ChannelFit.begin(self.series, other) for other in others)]
        found = (structure for start in starts for structure in self._found_anew(start, stable))
        proposed = replace(stable, channels=self._proposed(dead_times), at_rest=from_rest)
        return _best(alone, map(self.fitted, [proposed, *found]))

    def linear(self, start: ChannelFit) -> ChannelFit:
        steps = [
            self._other_delays,
            moves.colour,
            moves.own_lags,
            moves.more_poles,
            moves.more_zeros,
            moves.fewer_poles,
            moves.only_own_lags,
            moves.other_start,
        ]
        return self._climb(start, steps)

    def curved(self, linear: ChannelFit) -> ChannelFit:
        """It may come back straight."""
        self.series = (start := linear.predicting()).series
        bent = self._climb(start, [self._even_responses, self._input_curves, moves.output_curve])
        if not bent.structure.curved:
            return linear
        self.series = (bent := bent.predicting()).series
        # What stood in for the curves may now be needless, and what they hid may show.
        steps = [
            moves.fewer_poles,
            moves.more_poles,
            moves.more_zeros,
            self._other_delays,
            moves.colour,
            moves.without_output_curve,
        ]
        return self._climb(bent, [*steps, self._input_curves, moves.output_curve])

    def with_load_behind_slow_lag(self, fit: ChannelFit) -> ChannelFit:
        """A test with no load cannot show where one enters. A controller that looks for it after a
        slow lag rejects one at the inputs slowly, and on an integrator never. So unless the data
        clearly object, the load passes through that lag."""
        if (shared := moves.shared_slow_lag(fit.structure)) is None:
            return fit
        allowed = fit.bic + fit.price * (2 + len(shared.channels)) + NOTICEABLE * fit.rows
        return trial if (trial := self.fitted(shared)) and trial.bic < allowed else fit

    def unstable(self, stable: ChannelFit) -> ChannelFit:
        """With its poles set free. It is `stable` itself unless they clearly leave the circle."""
        free = replace(stable.structure.reflections, low=-np.inf, high=np.inf)
        if np.abs(stable.structure.reflections.values).max(initial=0) < 0.99:
            return stable
        trial = self.fitted(replace(stable.structure, reflections=free))
        if (
            trial
            and trial.bic < stable.bic - 2 * stable.price
            and abs(trial.structure.poles).max() > 1
        ):
            return self.linear(trial)
        return stable

    def _climb(self, best: ChannelFit, steps: Sequence[Move]) -> ChannelFit:
        before = None
        while best is not before and best.mean_square > 10 * EXACT:
            if len(best.structure.channels) > MOST_CHANNELS:
                break
            before = best
            for move in steps:
                to_beat = best.bic - NOTICEABLE * best.rows
                options = [
                    self.fitted(structure, to_beat)
                    for number, structure in enumerate(move(best))
                    if self._is_new(move.__name__, number, structure.outline)
                ]
                best = _best(best, [fit for fit in options if fit and fit.bic < to_beat])
        return best

    def _is_new(self, *key: object) -> bool:
        new = key not in self.tried
        self.tried.add(key)
        return new

    def fitted(self, structure: Structure, to_beat: float = np.inf) -> ChannelFit | None:
        """None if it leaves too few rows to fit, or its covariance is lost in rounding."""
        try:
            fit = ChannelFit.begin(self.series, structure)
            # Pruning may yet refund a parameter in every channel.
            within_reach = to_beat + fit.price * len(structure.channels)
            fit = fit.refined(ITERATIONS, within_reach)
            fit = ChannelFit.begin(self.series, fit.structure)  # a moved delay blinds other rows
            return pruned(fit, ITERATIONS) if fit.bic < within_reach else fit
        except (TooFewRowsError, np.linalg.LinAlgError):
            return None

    def _shapes(self, driver: int, bends: Bends) -> list[Channel]:
        longest = max(end - start for start, end in self.series.experiments)
        return shapes(driver, longest, self.delays[driver], bends)

    def _proposed(self, dead_times: dict[int, int]) -> tuple[Channel, ...]:
        plain = (self._shapes(driver, Bends())[0] for driver in dead_times)
        return tuple(replace(each, delay=each.delay.at(dead_times[each.driver])) for each in plain)

    def _found(self, fit: ChannelFit, driver: int, bends: Bends) -> tuple[float, Channel]:
        return best_delay(fit, self._shapes(driver, bends))

    def _found_anew(self, fit: ChannelFit, plain: Structure) -> Iterator[Structure]:
        """Every driver at its likeliest dead time, from a slow lag and from the one it suggests."""
        found = [self._found(fit, driver, Bends()) for driver in range(len(self.delays))]
        channels = tuple(replace(channel, log_lag=LOG_LAG) for _, channel in found)
        if len(fit.structure.reflections):
            yield replace(fit.structure, channels=channels)
            if self.series.has_few_steps and any(len(channel.log_lag) for _, channel in found):
                yield replace(fit.structure, channels=tuple(channel for _, channel in found))
        lag = max(found, key=lambda each: each[0])[1].log_lag.exp or 2.0
        yield replace(
            plain.with_poles(np.array([1 - 1 / lag])),
            channels=channels,
            at_rest=fit.structure.at_rest,
        )

    def _other_delays(self, fit: ChannelFit) -> Iterator[Structure]:
        """Channels that are missing, and then dead times that stand in the wrong valley."""
        present = {channel.driver: channel for channel in fit.structure.channels}
        yield from self._with_missing(fit, Bends())
        moved = {driver: best_delay(fit, [channel])[1] for driver, channel in present.items()}
        far = {d: c for d, c in moved.items() if abs(c.delay.value - present[d].delay.value) > 1.5}
        if far:
            yield replace(fit.structure, channels=tuple((present | far).values()))

    def _with_missing(self, fit: ChannelFit, bends: Bends) -> Iterator[Structure]:
        structure = fit.structure
        missing = set(range(len(self.delays))) - {channel.driver for channel in structure.channels}
        found = [self._found(fit, driver, bends) for driver in sorted(missing)]
        if new := [channel for explained, channel in found if explained > 1.5 * fit.price]:
            yield replace(
                structure,
                channels=tuple(sorted([*structure.channels, *new], key=lambda c: c.driver)),
            )

    def _even_responses(self, fit: ChannelFit) -> Iterator[Structure]:
        """A driver that acts as its square has no linear channel to bend."""
        square = Bends.straight(1, rising=False)
        yield from self._with_missing(fit, replace(square, numbers=square.numbers.at(20.0)))

    def _input_curves(self, fit: ChannelFit) -> Iterator[Structure]:
        """Finer rising curves; and curves that may turn back, which the data then have to show."""
        channels = fit.structure.channels
        pieces = max((len(channel.bends.numbers) for channel in channels), default=0)

        def bent(channel: Channel, pieces: int, rising: bool) -> Channel:
            levels = len(np.unique(self.series.drivers[self.series.age >= 0, channel.driver]))
            if (pieces := min(pieces, levels - 2)) < 1:
                return channel
            return replace(
                channel, bends=channel.bends.like(pieces, rising and channel.bends.rising)
            )

        for finer in (2 * pieces,) if pieces else (1, 3):
            if finer <= moves.MOST_PIECES:
                yield replace(fit.structure, channels=tuple(bent(c, finer, True) for c in channels))
        flat = [c for c in channels if c.bends.rising and c.bends.slopes.min() < 0.25]
        if flat:
            freed = {c.driver: bent(c, len(c.bends.numbers), False) for c in flat}
            yield replace(fit.structure, channels=tuple(freed.get(c.driver, c) for c in channels))


def _best(incumbent: ChannelFit, others: Iterable[ChannelFit | None]) -> ChannelFit:
    return min([incumbent, *filter(None, others)], key=lambda fit: fit.bic)
