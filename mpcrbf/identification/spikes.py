"""Setting aside isolated wild readings, which would otherwise steer a least-squares fit."""

import numpy as np

from ..core.types import Mask
from ..data.dataset import Dataset
from ..data.window import held
from ..estimation.forecasting import ahead

DRIVER_AGES = 8


def despiked(experiments: list[Dataset]) -> tuple[list[Dataset], list[str]]:
    """The experiments with their spikes as NaN, and a note for each output that had any."""
    masks = [_spikes(data) for data in experiments]
    counts = np.vstack(masks).sum(axis=0)
    notes = [
        f"Left out {count:,} isolated spikes in {name}."
        for name, count in zip(experiments[0].outputs, counts, strict=True)
        if count
    ]
    pairs = zip(experiments, masks, strict=True)
    return [
        e.replace(e.u, np.where(m, np.nan, e.y), e.d) if m.any() else e for e, m in pairs
    ], notes


def _spikes(data: Dataset) -> Mask:
    """Far from the median of five, by far more than is usual, and not caused by an input move."""
    from scipy.ndimage import median_filter

    y = np.nan_to_num(held(data.y))
    smooth = median_filter(y, (5, 1), mode="mirror")
    sizes = np.abs(y - smooth)
    wild = np.maximum(10 * np.quantile(sizes, 0.97, axis=0), smooth.std(axis=0))
    suspects: Mask = (sizes > wild) & (smooth.std(axis=0) > 0) & ~np.isnan(data.y)
    if not suspects.any():
        return suspects
    # A pulse that follows most moves of an input is the plant's own.
    drivers = np.nan_to_num(held(np.hstack([data.u, data.d])))
    moves = np.diff(drivers, axis=0, prepend=drivers[:1]) / (drivers.std(axis=0) + 1e-300)
    recent = ahead(moves[::-1], DRIVER_AGES)[::-1].reshape(len(y), -1)
    explained = recent @ np.linalg.lstsq(recent, (y - smooth).clip(-2 * wild, 2 * wild))[0]
    return np.asarray(suspects & (np.abs(explained) < 0.3 * wild))
