"""From the state in each released version of the controller file to that of the next."""

import math
from collections.abc import Callable

import numpy as np

from mpcrbf.core.types import Array
from mpcrbf.estimation.tiling import Tiling

State = dict[str, Array]


def from_version_1(old: State) -> State:
    state = dict(old)
    state["large_innovation"] = state.pop("surprised")
    if "network_covariance" in state:
        state |= _tiled(old["network_covariance"], old["spare_covariance"], len(old["openness"]))
    return state


def _tiled(network: Array, spares: Array, outputs: int) -> State:
    """Version 1 had each output's upper triangle by columns, cut after the network's weights."""
    packed = np.hstack([network.reshape(outputs, -1), spares.reshape(outputs, -1)])
    network_terms = math.isqrt(2 * network.size // outputs)
    terms = math.isqrt(2 * packed.shape[1])
    columns, rows = np.tril_indices(terms)
    whole = np.zeros((outputs, terms, terms))
    whole[:, rows, columns] = whole[:, columns, rows] = packed
    return {
        name: Tiling(outputs, network_terms, terms, of_spares).cut(whole).ravel()
        for name, of_spares in (("network_covariance", False), ("spare_covariance", True))
    }


MIGRATIONS: dict[int, Callable[[State], State]] = {1: from_version_1}
"""By the version that each reads."""
