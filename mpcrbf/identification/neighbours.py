"""The windows worth trying after a given one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from .poles import spectral_radius
from .training import SHARP, SWITCHING, Candidate, Design

OUTPUT_LAGS = (1, 2, 3, 4, 6)
DRIVER_LAGS = (1, 2, 3, 4, 6, 10, 16)
FILTERS = ((), (4.0,), (16.0,), (8.0, 32.0))


def without_lead(design: Design, free: set[str]) -> Design:
    """The same window, but for the next row's input."""
    delays = design.window.delays
    delays = tuple(max(d - 1, 0) for d in delays) if "delays" in free else delays
    return with_window(replace(design, lead=False), delays=delays)


def with_window(design: Design, **changes: Any) -> Design:
    return replace(design, window=replace(design.window, **changes))


def first_networks(linear: Candidate, populations: int, free: set[str], rows: int) -> list[Design]:
    """Where to start, likeliest first. A linear model's best window is only a hint."""
    plain = shortest = filtered = same = replace(linear.design, populations=populations)
    window = same.window
    if "lags" in free:
        outputs, drivers = len(window.output_lags), len(window.delays)
        lags = (
            (2,) * drivers
            if window.output_lags[0] > 3
            else tuple(max(2, n) for n in window.driver_lags)
        )
        plain = with_window(same, output_lags=(2,) * outputs, driver_lags=lags, filters=())
        shortest = filtered = with_window(
            plain, output_lags=(1,) * outputs, driver_lags=(1 + same.lead,) * drivers
        )
        slowest = 1 / max(1 - spectral_radius(window, linear.fit.weights), 1e-9)
        if 2 < slowest < rows / 12:
            filtered = with_window(
                shortest, filters=(round(0.7 * slowest, 1), round(1.4 * slowest, 1))
            )
    sharp = [replace(design, widening=SHARP) for design in (plain, filtered)]
    switching = [replace(design, widening=SWITCHING) for design in (shortest, plain)]
    return [plain, sharp[0], switching[0], same, sharp[1], filtered, switching[1]]


@dataclass(frozen=True)
class Neighbours:
    """`spans` are the ages at which each driver seems to matter. Filters need many `rows`."""

    free: set[str]
    spans: list[tuple[int, int]]
    rows: int

    def kinds(self) -> list[Callable[[Design], Iterator[Design]]]:
        kinds = {
            "lead": [self._lead],
            "delays": [self._delays],
            "lags": [self._driver_lags, self._output_lags, self._filters],
        }
        return [kind for name, some in kinds.items() if name in self.free for kind in some]

    def _lead(self, design: Design) -> Iterator[Design]:
        """The same window, and the next row's input too."""
        window = design.window
        if not design.lead and min(window.delays) == 0:
            if "lags" in self.free:
                pairs = zip(window.driver_lags, window.delays, strict=True)
                window = replace(window, driver_lags=tuple(n + (not d) for n, d in pairs))
            if "delays" in self.free:
                window = replace(window, delays=tuple(d + (d > 0) for d in window.delays))
            yield replace(design, window=window, lead=True)

    def _delays(self, design: Design) -> Iterator[Design]:
        delays, lags = design.window.delays, design.window.driver_lags
        for i, delay in enumerate(delays):
            others = [delay - 1, delay // 2, delay + 1, delay + max(3, delay // 2)]
            for other in others if delay or design.populations == 1 else []:
                if 0 <= other != delay:
                    longer = lags[i] + ("lags" in self.free and other == delay - 1)
                    yield with_window(
                        design, delays=_put(delays, i, other), driver_lags=_put(lags, i, longer)
                    )

    def _driver_lags(self, design: Design) -> Iterator[Design]:
        window = design.window
        for lags in _next_to(max(window.driver_lags), DRIVER_LAGS):
            yield with_window(design, driver_lags=(lags,) * len(window.delays))
        seen = zip(self.spans, window.delays, strict=True)
        whole = tuple(max(1, last + 1 + design.lead - delay) for (_, last), delay in seen)
        if design.populations == 1 and max(window.driver_lags) < max(whole):
            yield with_window(design, driver_lags=tuple(min(n, DRIVER_LAGS[-1]) for n in whole))

    def _output_lags(self, design: Design) -> Iterator[Design]:
        window = design.window
        for lags in _next_to(max(window.output_lags), OUTPUT_LAGS):
            least = lags if lags > max(window.output_lags) else 1
            yield with_window(
                design,
                output_lags=(lags,) * len(window.output_lags),
                driver_lags=tuple(max(n, least) for n in window.driver_lags),
            )

    def _filters(self, design: Design) -> Iterator[Design]:
        for filters in FILTERS:
            if 8 * max(filters, default=0) < self.rows and filters != design.window.filters:
                yield with_window(design, filters=filters)


def _next_to(value: int, ladder: tuple[int, ...]) -> list[int]:
    return [n for n in ladder if n > value][:1] + [n for n in ladder if n < value][-1:]


def _put(values: tuple[int, ...], at: int, value: int) -> tuple[int, ...]:
    return (*values[:at], value, *values[at + 1 :])
