"""k-means, for first populations and for centres."""

import numpy as np

from ..core.types import Array, Indices

MOST_ROWS = 4096  # more rows place the centres no better


def nearest(z: Array, centres: Array) -> Indices:
    labels: Indices = (z @ centres.T - 0.5 * (centres**2).sum(axis=1)).argmax(axis=1)
    return labels


def subsample(z: Array, rows: int, rng: np.random.Generator) -> Array:
    return z if len(z) <= rows else z[rng.choice(len(z), rows, replace=False)]


def k_means(z: Array, clusters: int, rng: np.random.Generator, iterations: int = 10) -> Array:
    """Centres from a k-means++ start; fewer than asked if there are fewer distinct rows."""
    z = subsample(z, max(MOST_ROWS, 20 * clusters), rng)
    chosen = [z[rng.integers(len(z))]]
    distances = np.full(len(z), np.inf)
    while len(chosen) < clusters:
        offsets = z - chosen[-1]
        reach = np.cumsum(np.minimum(distances, np.vecdot(offsets, offsets), out=distances))
        if reach[-1] <= 0:
            break
        chosen.append(z[np.searchsorted(reach, rng.random() * reach[-1], side="right")])
    centres = np.array(chosen)
    for _ in range(iterations):
        members = (nearest(z, centres) == np.arange(len(centres))[:, None]).astype(float)
        sizes = members.sum(axis=1, keepdims=True)
        centres = np.where(sizes > 0, members @ z / np.maximum(sizes, 1), centres)
    return centres
