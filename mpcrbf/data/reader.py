"""A Dataset from a file."""

from collections.abc import Sequence

from ..core.files import PathLike
from ..core.signals import position
from .dataset import Dataset


def read_data(
    path: PathLike, inputs: Sequence[str], outputs: Sequence[str], dt: float = 1.0
) -> Dataset:
    import pandas as pd

    table = pd.read_csv(path)
    for name in (*inputs, *outputs):
        position(name, list(table.columns), "column")
    return Dataset(table[list(inputs)], table[list(outputs)], dt, inputs, outputs)
