"""What a command prints, the files that it writes, and its exit status."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from ..reporting.out_folder import OutFiles
    from ..reporting.report import Reportable


def claim(folder: Path, stem: str, *others: Path) -> "OutFiles":
    """Before the work, so that a name that is taken costs no time."""
    from ..reporting.out_folder import OutFiles

    files = OutFiles(folder / stem, list(others))
    files.require_free()
    return files


def deliver(
    result: "Reportable",
    files: "OutFiles",
    failed: bool,
    writers: dict[Path, Callable[[Path], None]] | None = None,
) -> None:
    typer.echo(result)
    write(result, files, writers or {})
    raise typer.Exit(1 if failed else 0)


def write(
    result: "Reportable", files: "OutFiles", writers: dict[Path, Callable[[Path], None]]
) -> None:
    files.write(result, writers)
    for path in files.others:
        say(f"Saved {path}")
    say(f"Wrote {files.stem}.png, with .html, .csv and .json beside it")


def say(message: str) -> None:
    typer.echo(message, err=True)
