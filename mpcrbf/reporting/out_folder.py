"""The files that a command names by itself, which must never replace a user's own.

The JSON report lists the digest of each file that was written with it. A file is ours for as long
as it has that digest.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .files import replacing
from .report import Reportable
from .tables import json_text


@dataclass(frozen=True)
class OutFiles:
    """A report in each format at `stem`, and any `others` in the same folder."""

    stem: Path
    others: list[Path] = field(default_factory=list)

    def require_free(self) -> None:
        index, *rest = self._paths
        report = _our_report(index)
        taken = [path for path in rest if path.exists() and not self._ours(path, report)]
        if taken := [index] * (index.exists() and report is None) + taken:
            raise ValueError(
                f"This would replace {', '.join(map(str, taken))}, which this command did not "
                "write, or which changed since. Move it away, or choose another `--out`."
            )

    def write(self, result: Reportable, writers: Mapping[Path, Callable[[Path], None]]) -> None:
        """All are made before any is replaced. `writers` make the `others`."""
        self.require_free()
        with ExitStack() as stack:
            made = {path: stack.enter_context(replacing(path)) for path in self._paths}
            result.report(*(new for path, new in made.items() if path not in writers))
            for path, write in writers.items():
                write(made[path])
            index = made.pop(self._paths[0])
            digests = {path.name: _digest(new) for path, new in made.items()}
            report = json.loads(index.read_bytes()) | {"files": digests}
            index.write_bytes(json_text(report).encode())

    @property
    def _paths(self) -> list[Path]:
        reports = [Path(f"{self.stem}.{kind}") for kind in ("json", "png", "html", "csv")]
        return reports + self.others

    def _ours(self, path: Path, report: dict[str, Any] | None) -> bool:
        if report and "files" not in report:
            # Version 0.1.0 kept no digests, but it always wrote the whole set, in one go.
            times = [each.stat().st_mtime for each in self._paths if each.exists()]
            return (
                len(times) >= len(self._paths) - len(self.others) and max(times) - min(times) < 60
            )
        return report is not None and report["files"].get(path.name) == _digest(path)


def _our_report(path: Path) -> dict[str, Any] | None:
    try:
        report: dict[str, Any] = json.loads(path.read_bytes())
        return report if "mpcrbf" in report["versions"] and "title" in report else None
    except (OSError, LookupError, TypeError, ValueError):
        return None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
