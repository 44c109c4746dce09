"""The options that several commands take, and reading their text."""

import contextlib
import csv
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Script = Annotated[str, Argument(help="A scenario script, or a name from `mpcrbf list`.")]
Out = Annotated[Path, Option(help="The folder for pictures and other files.")]
Seed = Annotated[int, Option(help="The seed of all randomness.", min=0)]
Workers = Annotated[int | None, Option(help="Processes; by default all cores, for a long job.")]
Cluster = Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")]
OUT = Path("mpcrbf-out")


def assignments(texts: list[str] | None, example: str) -> dict[str, list[float]]:
    result = {}
    for text in texts or []:
        name, _, numbers = text.rpartition("=")
        with contextlib.suppress(ValueError):
            result[name := name.removesuffix("<").strip()] = [float(n) for n in numbers.split(":")]
        if not name or len(result.get(name, ())) != example.count(":") + 1:
            raise ValueError(f"Cannot read {text!r}. Write it like {example}.")
    return result


def by_commas(values: list[str] | None) -> list[str]:
    """Commas separate names, except inside double quotes."""
    return [name for row in csv.reader(values or [], skipinitialspace=True) for name in row]
