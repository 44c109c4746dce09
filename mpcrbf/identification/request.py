"""What the user has fixed of a model."""

from dataclasses import dataclass

from ..data.window import Window
from ..networks.network import Network


@dataclass(frozen=True)
class Request:
    """See `identify`. None leaves a choice to the data."""

    lags: Window | None
    delays: tuple[int, ...] | None
    populations: int | None
    lead: bool | None
    stable: bool | None
    network: Network | None
    refine: bool
    effort: float
    seed: int
    feedback: bool = False
    """Whether the records show it. This one is filled in from them."""

    @property
    def insists_on_network(self) -> bool:
        return bool(self.network or (self.populations or 1) > 1)

    @property
    def one_network(self) -> bool:
        """Whether the user has described a network, which then predicts all the outputs."""
        return bool(self.lags) or self.insists_on_network
