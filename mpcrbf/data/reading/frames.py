"""Tables whose columns have names and types of their own: pandas, Parquet and MATLAB."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.extras import import_extra
from ...core.types import Array
from . import source
from .cells import cell_of
from .source import HEAD_ROWS, Source, require_within


class Frame(Source):
    """An index that does more than count the rows becomes the last columns.

    With `load`, `frame` is only the first rows, and `load(names)` reads those columns whole.
    """

    def __init__(
        self, name: str, frame: Any, load: Callable[[list[Any]], Any] | None = None
    ) -> None:
        self.name, self._frame, self._load = name, frame, load
        columns = _columns(frame.iloc[:HEAD_ROWS])
        self.names = [_name(column.name, i >= frame.shape[1]) for i, column in enumerate(columns)]
        self.head = [list(map(cell_of, row)) for row in zip(*columns, strict=True)]
        if frame.index.dtype.kind in "Mm" or str(frame.index.name).lower() in ("t", "time"):
            self.index = frame.shape[1]

    def blocks(
        self, start: int, width: int, columns: Sequence[int], text: Sequence[int], decimal: str
    ) -> Iterator[Any]:
        own = [i for i in columns if i < self._frame.shape[1]]
        part = (
            self._load(list(self._frame.columns[own])) if self._load else self._frame.iloc[:, own]
        )
        places = [*own, *range(self._frame.shape[1], width)]
        found = dict(zip(places, _columns(part), strict=False))
        yield pd.DataFrame({i: _plain(found[i]) for i in found}).reindex(columns=columns)


def _columns(frame: Any) -> list[Any]:
    index = frame.index
    counts = index.dtype.kind in "iu" and index.name is None
    levels = [] if counts else [index.get_level_values(i) for i in range(index.nlevels)]
    own = [column.reset_index(drop=True) for _, column in frame.items()]
    return own + [pd.Series(level) for level in levels]


def _name(label: Any, of_index: bool) -> str:
    if label is None and of_index:
        return "index"
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label).strip()


def _plain(column: Any) -> Any:
    """With no categories, and nothing but NaN for a missing value."""
    if column.dtype.kind in "Mm" or (isinstance(column.dtype, np.dtype) and column.dtype != object):
        return column
    if column.dtype.kind in "fiub":
        return column.astype(float)
    cells = column.astype(object)
    return cells.where(cells.notna(), np.nan)


def parquet_table(path: Path) -> Frame:
    arrow = import_extra("pyarrow", "parquet", "Reading Parquet")
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            require_within(path.name, file.metadata.num_rows, source.MOST_ROWS, "rows")
            head = next(file.iter_batches(HEAD_ROWS), file.schema_arrow.empty_table()).to_pandas()
    except arrow.ArrowException as error:
        raise ValueError(
            f"{path.name} is not a readable Parquet file: {error} Export it again."
        ) from None
    return Frame(path.name, head, lambda names: pd.read_parquet(path, columns=names))


def matlab_tables(path: Path) -> list[Frame]:
    """One for each length of its arrays, the longest first."""
    from scipy.io import matlab

    try:
        numbers = sum(math.prod(shape) for _, shape, _ in matlab.whosmat(path))
        within = 8 * numbers <= source.MOST_UNPACKED_BYTES
        variables = matlab.loadmat(path, simplify_cells=True) if within else {}
    except (NotImplementedError, OSError, TypeError, ValueError, matlab.MatReadError, zlib.error):
        variables = {}
    else:
        require_within(path.name, 8 * numbers, source.MOST_UNPACKED_BYTES, "bytes unpacked")
    by_length: dict[int, dict[str, Array]] = {}
    for name, values in _vectors("", variables):
        by_length.setdefault(len(values), {})[name] = values
    if not by_length:
        raise ValueError(
            f"{path.name} has no plain arrays that can be read. In MATLAB, turn any table or "
            "timeseries into arrays, and use save(..., '-v7')."
        )
    return [
        Frame(f"the arrays of length {length:,} in {path.name}", pd.DataFrame(by_length[length]))
        for length in sorted(by_length, reverse=True)
    ]


def _vectors(name: str, value: Any) -> Iterator[tuple[str, Array]]:
    """A structure's field is "name.field", and a matrix's first signal is "name.0"."""
    if isinstance(value, dict):
        for field, each in value.items():
            if not field.startswith("__"):
                yield from _vectors(f"{name}.{field}".lstrip("."), each)
    elif isinstance(value, np.ndarray) and value.dtype.kind in "fiub" and value.size > 1:
        if value.ndim == 1:
            yield name, value.astype(float)
        elif value.ndim == 2:
            signals = value if value.shape[0] < value.shape[1] else value.T
            yield from ((f"{name}.{i}", each.astype(float)) for i, each in enumerate(signals))
