"""P, the covariance of each output's weights, and the arithmetic on it.

It is kept in two sets of tiles: the network's, and those that involve the spares. Until a spare is
placed the second set is left alone, which saves two thirds of the work.
"""

from collections.abc import Callable
from dataclasses import dataclass

import casadi as ca

from ..codegen.buffers import Buffers, parameter, state
from ..codegen.statements import Along, Body, Results, Subroutine, With, on_matrices
from ..core.types import Array, Expr
from .tiling import TILE, Tiling

FIRST_SHARE = 0.0005
"""Of the prior, at the start: the trained weights are good until there is evidence otherwise."""


class CovarianceBuffers(Buffers):
    network_covariance: Array = state("network_tiles", TILE**2)
    spare_covariance: Array = state("spare_tiles", TILE**2)
    network_prior: Array = parameter("network_tiles", TILE**2)
    spare_prior: Array = parameter("spare_tiles", TILE**2)


@dataclass(frozen=True)
class Covariance:
    """Gives the statements that work on P: on all of it, or on the network's part alone."""

    outputs: int
    network_terms: int
    terms: int
    with_spares: bool = True

    def buffers(self, priors: Array) -> CovarianceBuffers:
        """`priors` has a whole matrix for each output."""
        network, spares = self.tiling(of_spares=False), self.tiling(of_spares=True)
        own = CovarianceBuffers(network_tiles=len(network), spare_tiles=len(spares))
        own.network_prior[:] = network.cut(priors)
        own.spare_prior[:] = spares.cut(priors)
        own.network_covariance[:] = FIRST_SHARE * own.network_prior
        own.spare_covariance[:] = FIRST_SHARE * own.spare_prior
        return own

    def tiling(self, of_spares: bool) -> Tiling:
        return Tiling(self.outputs, self.network_terms, self.terms, of_spares)

    def times(self, vectors: str, product: str) -> Body:
        """product = P vector, for each output's column."""
        zero = With(_zeros, self.terms, self.outputs)
        return [
            Subroutine("the covariance", [zero], product=product),
            *self._on_tiles(_multiply, vectors=vectors, product=product),
        ]

    def subtract_square(self, vectors: str) -> Body:
        """P <- P - vector vector'."""
        return self._on_tiles(_subtract_square, vectors=vectors)

    def forget(self, shares: str, openness: str, inside: str) -> Body:
        """P <- (1 - share) P + share openness prior. Outside the data, only the spares' variances
        grow, to at least that share of their prior."""
        return self._on_tiles(_forget, shares=shares, openness=openness, inside=inside)

    def start_again(self) -> Body:
        return self._on_tiles(_start_again)

    def restart_weights(self, kept: str, variances: str) -> Body:
        """The spares' weights that are not `kept` become independent, with these variances."""
        return self._on_tiles(_restart, kept=kept, variances=variances)[1:]

    def _on_tiles(self, work: Callable[[Tiling], Body], **passed: str) -> Body:
        network = {"tiles": "network_covariance", "prior": "network_prior"}
        spares = {"tiles": "spare_covariance", "prior": "spare_prior"}
        return [
            Subroutine("the covariance", work(self.tiling(of_spares=False)), **network, **passed),
            Subroutine("the covariance", work(self.tiling(of_spares=True)), **spares, **passed),
        ][: 1 + self.with_spares]


@on_matrices
def _zeros(rows: int, columns: int) -> Results:
    return {"product": ca.DM.zeros(rows, columns)}


@on_matrices
def _spread(tiling: Tiling, vectors: Expr) -> Results:
    return {"pairs": tiling.spread(vectors)}


def _multiply(tiling: Tiling) -> Body:
    each_tile = Along(_multiply_tile, len(tiling), "tiles pairs")
    return [With(_spread, tiling), each_tile, With(_collect, tiling)]


def _multiply_tile(tiles: Expr, pairs: Expr) -> Results:
    tile = ca.reshape(tiles, TILE, TILE)
    of_rows, of_columns = ca.vertsplit(pairs, TILE)
    return {"shares_of_product": ca.vertcat(tile @ of_columns, tile.T @ of_rows)}


@on_matrices
def _collect(tiling: Tiling, shares_of_product: Expr, product: Expr) -> Results:
    return {"product": product + tiling.collect(shares_of_product)}


def _subtract_square(tiling: Tiling) -> Body:
    return [With(_spread, tiling), Along(_subtract_from_tile, len(tiling), "tiles pairs")]


def _subtract_from_tile(tiles: Expr, pairs: Expr) -> Results:
    return {"tiles": tiles - _outer(pairs)}


def _forget(tiling: Tiling) -> Body:
    return [With(_rates, tiling), Along(_forget_tile, len(tiling), "tiles prior rates")]


@on_matrices
def _rates(tiling: Tiling, shares: Expr, openness: Expr, inside: Expr) -> Results:
    floor = tiling.for_each_tile((1 - inside) * shares) * tiling.on_diagonal * tiling.of_spares
    share = tiling.for_each_tile(inside * shares)
    return {"rates": ca.vertcat(share, tiling.for_each_tile(openness), ca.densify(floor))}


def _forget_tile(tiles: Expr, prior: Expr, rates: Expr) -> Results:
    share, openness, floor = ca.vertsplit(rates)
    tile = (1 - share) * tiles + share * openness * prior
    variances = tile[:: TILE + 1]
    tile[:: TILE + 1] = ca.if_else(floor, ca.fmax(variances, floor * prior[:: TILE + 1]), variances)
    return {"tiles": tile}


def _start_again(tiling: Tiling) -> Body:
    return [_first_share_of_prior]


@on_matrices
def _first_share_of_prior(prior: Expr) -> Results:
    return {"tiles": FIRST_SHARE * prior}


def _restart(tiling: Tiling) -> Body:
    each_tile = Along(_restart_tile, len(tiling), "tiles pairs added")
    return [With(_spread_restart, tiling), each_tile]


@on_matrices
def _spread_restart(tiling: Tiling, kept: Expr, variances: Expr) -> Results:
    added = tiling.spread(variances)[:TILE, :] @ ca.diag(tiling.on_diagonal)
    return {"pairs": tiling.spread(kept), "added": added}


def _restart_tile(tiles: Expr, pairs: Expr, added: Expr) -> Results:
    return {"tiles": tiles * _outer(pairs) + ca.vec(ca.diag(added))}


def _outer(pairs: Expr) -> Expr:
    of_rows, of_columns = ca.vertsplit(pairs, TILE)
    return ca.vec(of_rows @ of_columns.T)
