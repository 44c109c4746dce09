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
        digests = _digests_in(index)
        taken = [index] if index.exists() and digests is None else []
        taken += [p for p in rest if p.exists() and (digests or {}).get(p.name) != _digest(p)]
        if taken:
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


def _digests_in(index: Path) -> dict[str, str] | None:
    """None unless it is one of our reports."""
    try:
        report = json.loads(index.read_bytes())
        return dict(report["files"]) if "mpcrbf" in report["versions"] else None
    except (OSError, LookupError, TypeError, ValueError):
        return None


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
