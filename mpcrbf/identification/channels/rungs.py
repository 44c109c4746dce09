"""One output's linear and curved channel models."""

from dataclasses import dataclass, replace

import numpy as np

from ..records import Scaled
from ..request import Request
from .candidate import ChannelCandidate
from .pruning import with_whole_delays
from .search import ChannelSearch
from .series import Series


@dataclass(frozen=True)
class ChannelRungs:
    linear: ChannelCandidate
    curved: ChannelCandidate
    """The linear one again, if no curve is worth its price."""
    unstable: bool
    """Whether the data show that, whatever the user said."""


def channel_rungs(
    records: list[Scaled], request: Request, proposal: tuple[int, dict[int, int]]
) -> ChannelRungs:
    """`proposal` is an output, and the dead time of each driver that the regression found."""
    output, dead_times = proposal
    delays = request.delays or (None,) * records[0][1].shape[1]
    search = ChannelSearch(Series.of(records, output, request.feedback), delays)
    stable = search.with_load_behind_slow_lag(search.linear(search.first(dead_times)))
    free = search.unstable(stable)
    linear = stable if request.stable else free
    curved = linear if request.populations == 1 or request.one_network else search.curved(linear)
    straight = ChannelCandidate((output,), records, with_whole_delays(linear))
    bent = straight if curved is linear else replace(straight, fit=with_whole_delays(curved))
    return ChannelRungs(
        straight, bent, bool(np.abs(free.structure.poles).max(initial=0) > 1 and free is not stable)
    )
