"""Keeping a symmetric matrix for each output as square tiles, on and above its diagonal.

A rule for one tile is short enough to write out number by number, which runs several times faster
than CasADi's loops over a triangle. `Along` then takes it over all the tiles.

The weights are cut into blocks of `TILE`: the network's, and then the spares', each padded with
zeros. Tile (i, j) has the rows of block i and the columns of block j.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import casadi as ca
import numpy as np

from ..core.types import Array, Expr, Indices

TILE = 12
"""A controller file holds tiles, so another size takes a new format version."""


@dataclass(frozen=True)
class Tiling:
    """The tiles among the network's weights, or else all those that involve a spare's."""

    outputs: int
    network_terms: int
    terms: int
    of_spares: bool

    def __len__(self) -> int:
        return self.outputs * len(self._blocks_of_tiles[0])

    def cut(self, matrices: Array) -> Array:
        """From a whole matrix for each output to a row for each tile, column by column."""
        size = self._blocks * TILE
        padded = np.zeros((self.outputs, size, size))
        padded[:, self._places[:, None], self._places] = matrices
        by_block = padded.reshape(self.outputs, self._blocks, TILE, self._blocks, TILE)
        rows, columns = self._blocks_of_tiles
        return by_block.transpose(0, 1, 3, 4, 2)[:, rows, columns].reshape(len(self), TILE**2)

    def spread(self, vectors: Expr) -> Expr:
        """From a column for each output to one for each tile (i, j): block i, then block j."""
        blocks = ca.reshape(self._padding @ vectors, TILE, -1)
        return ca.reshape(ca.densify(blocks) @ self._selection(mirrored=True), 2 * TILE, -1)

    def collect(self, pairs: Expr) -> Expr:
        """The reverse, adding up. The second half stands for a tile's mirror image, which a tile on
        the diagonal does not have."""
        blocks = ca.reshape(pairs, TILE, -1) @ self._selection(mirrored=False).T
        return self._padding.T @ ca.reshape(blocks, -1, self.outputs)

    def for_each_tile(self, by_output: Expr) -> Expr:
        """From a vector with an entry for each output to a row with one for each tile."""
        return ca.vec(ca.repmat(by_output.T, len(self) // self.outputs, 1)).T

    @property
    def on_diagonal(self) -> Expr:
        """A row with a flag for each tile."""
        return ca.DM(np.tile(np.equal(*self._blocks_of_tiles), self.outputs).astype(float)).T

    @property
    def _network_blocks(self) -> int:
        return math.ceil(self.network_terms / TILE)

    @property
    def _blocks(self) -> int:
        return self._network_blocks + math.ceil((self.terms - self.network_terms) / TILE)

    @property
    def _places(self) -> Indices:
        """Where each weight stands among the padded ones."""
        spares = self._network_blocks * TILE + np.arange(self.terms - self.network_terms)
        return np.concatenate([np.arange(self.network_terms), spares])

    @property
    def _padding(self) -> Expr:
        return _ones_at(self._places, np.arange(self.terms), self._blocks * TILE, self.terms)

    @cached_property
    def _blocks_of_tiles(self) -> tuple[Indices, Indices]:
        """i and j, for one output's tiles."""
        columns, rows = np.tril_indices(self._blocks)
        own = (columns >= self._network_blocks) == self.of_spares
        return rows[own], columns[own]

    def _selection(self, mirrored: bool) -> Expr:
        """A row for each output's each block, and two columns for each tile: 1 at i, and at j."""
        firsts = self._blocks * np.arange(self.outputs)[:, None, None]
        pairs = (firsts + np.column_stack(self._blocks_of_tiles)).reshape(-1, 2)
        kept = np.ones(pairs.shape, dtype=bool)
        kept[:, 1] = mirrored | (pairs[:, 0] != pairs[:, 1])
        return _ones_at(pairs[kept], np.flatnonzero(kept), self.outputs * self._blocks, pairs.size)


def _ones_at(rows: Indices, columns: Indices, height: int, width: int) -> Expr:
    return ca.DM.ones(ca.Sparsity.triplet(height, width, rows.tolist(), columns.tolist()))
