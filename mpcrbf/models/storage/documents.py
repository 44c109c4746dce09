"""The envelope of a stored model or controller: JSON that names its format and version."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...reporting.files import PathLike, write_file
from .codecs import InvalidValueError

LARGEST_FILE = 100_000_000
"""In bytes: a hundred times a large model's."""
DAMAGE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What parts that are missing, or do not fit together, raise."""


@dataclass(frozen=True)
class Format:
    holds: str
    version: int

    def document(self, **contents: Any) -> dict[str, Any]:
        return {"format": f"mpcrbf {self.holds}", "version": self.version, **contents}

    def write(self, path: PathLike, document: dict[str, Any]) -> None:
        text = json.dumps(document, allow_nan=False, ensure_ascii=False).encode() + b"\n"
        if len(text) > LARGEST_FILE:
            raise ValueError(
                f"This {self.holds} takes {len(text):,} bytes, and a file may have "
                f"{LARGEST_FILE:,}. Use fewer populations or lags."
            )
        write_file(path, text)

    def read(self, path: PathLike) -> dict[str, Any]:
        if Path(path).stat().st_size > LARGEST_FILE:
            raise ValueError(
                f"{path} is larger than any {self.holds} file ({LARGEST_FILE:,} bytes)."
            )
        try:
            return self.checked(json.loads(Path(path).read_bytes()), path)
        except (json.JSONDecodeError, UnicodeError, RecursionError):
            raise ValueError(
                f"{path} is truncated, or is not a {self.holds} file. {self._remedy}"
            ) from None

    def checked(self, document: Any, path: PathLike) -> dict[str, Any]:
        if not isinstance(document, dict) or document.get("format") != f"mpcrbf {self.holds}":
            raise ValueError(f"{path} is not a {self.holds} file. `{self.holds}.save` writes one.")
        if isinstance(version := document.get("version"), int) and version > self.version:
            raise ValueError(
                f"{path} has format version {version}, from a newer mpcrbf; this one reads up to "
                f"{self.version}. Upgrade mpcrbf."
            )
        return document

    @contextmanager
    def reporting_damage(self, path: PathLike) -> Iterator[None]:
        try:
            yield
        except DAMAGE as error:
            cause = str(error) if isinstance(error, InvalidValueError) else f"{error!r:.80}"
            raise ValueError(f"{path} is damaged ({cause}). {self._remedy}") from None

    @property
    def _remedy(self) -> str:
        return f"Copy or save the {self.holds} again."
