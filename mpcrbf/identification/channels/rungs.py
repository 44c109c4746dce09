"""One output's linear and curved channel models."""

from dataclasses import dataclass, replace

import numpy as np

from ..records import Scaled, causal
from ..request import Request
from .candidate import ChannelCandidate
from .fit import ChannelFit
from .pruning import with_whole_delays
from .search import ChannelSearch
from .series import Series

LEAD_GAIN = 0.95
"""A false lead would put a controller one sample out, so it must lower the innovations this far."""


@dataclass(frozen=True)
class ChannelRungs:
    linear: ChannelCandidate
    curved: ChannelCandidate
    """The linear one again, if no curve is worth its price."""
    unstable: bool
    """Whether the data show that, whatever the user said."""


def linear_fit(records: list[Scaled], request: Request, output: int) -> ChannelFit:
    search = _search(records, request, output)
    return search.with_load_behind_slow_lag(search.linear(search.first()))


def shows_lead(records: list[Scaled], request: Request, found: tuple[int, ChannelFit]) -> bool:
    """Whether a row's own drivers explain much that an output's fit leaves."""
    output, fit = found
    search, channels = _search(causal(records, lead=True), request, output), fit.structure.channels
    shifted = tuple(
        replace(c, taps=c.taps + 1)
        if c.delay.value < 1
        else replace(c, delay=c.delay.at(c.delay.value + 1))
        for c in channels
    )
    trials = search.first(), search.fitted(replace(fit.structure, channels=shifted), fit.bic)
    return any(
        trial.bic < fit.bic
        and trial.mean_square < LEAD_GAIN**2 * fit.mean_square
        and any(channel.delay.value < 1 for channel in trial.structure.channels)
        for trial in filter(None, trials)
    )


def channel_rungs(
    records: list[Scaled], request: Request, start: tuple[int, ChannelFit]
) -> ChannelRungs:
    output, stable = start
    search = _search(records, request, output)
    free = search.unstable(stable)
    linear = stable if request.stable else free
    curved = linear if request.populations == 1 or request.one_network else search.curved(linear)
    straight = ChannelCandidate((output,), records, with_whole_delays(linear))
    bent = straight if curved is linear else replace(straight, fit=with_whole_delays(curved))
    return ChannelRungs(
        straight, bent, bool(np.abs(free.structure.poles).max(initial=0) > 1 and free is not stable)
    )


def _search(records: list[Scaled], request: Request, output: int) -> ChannelSearch:
    delays = request.delays or (None,) * records[0][1].shape[1]
    return ChannelSearch(Series.of(records, output, request.feedback), delays)
