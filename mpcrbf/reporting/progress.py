"""Progress on a terminal. Logs and pipes get none of it."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_showing = False


@contextmanager
def progress(title: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Yields `report(stage="", advance=0)`. Work inside other work shows no bar of its own."""
    global _showing
    if _showing or sys.stderr is None or not sys.stderr.isatty():
        yield lambda stage="", advance=0: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    text = TextColumn("{task.description}", markup=False)
    columns = text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title, total=total)

        def report(stage: str = "", advance: int = 0) -> None:
            bar.update(task, advance=advance, description=f"{title}: {stage}" if stage else title)

        _showing = True
        try:
            yield report
        finally:
            _showing = False
