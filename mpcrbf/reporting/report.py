"""One page, and data files, for anything with tables and a picture."""

import base64
import io
import json
import platform
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import metadata, resources
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.checks import position
from .figures import Target
from .files import PathLike, write_file
from .tables import Table, json_text, plain, write_csv

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class Summary:
    """`facts` go into the JSON file only; `settings` into the page too, by section."""

    title: str
    tables: Sequence[Table]
    notes: Sequence[str] = ()
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)


class Reportable(ABC):
    @abstractmethod
    def summary(self) -> Summary: ...

    @abstractmethod
    def plot(self, path: Target = None) -> "Figure":
        """Save the picture to `path`, or show it."""

    @abstractmethod
    def _sheet(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        """The header and rows of the CSV file."""

    def report(self, *paths: PathLike) -> None:
        """Write a self-contained ".html" page, a ".png", a ".csv" or a ".json" to each path."""
        kinds = [Path(path).suffix.lower() for path in paths]
        for kind in kinds:
            position(kind, (".html", ".png", ".csv", ".json"), "kind of report")
        summary = self.summary()
        picture = self._picture() if {".html", ".png"} & set(kinds) else b""
        for path, kind in zip(paths, kinds, strict=True):
            if kind == ".csv":
                write_csv(path, *self._sheet())
            elif kind == ".json":
                document = {"title": summary.title, **summary.facts, "notes": list(summary.notes)}
                write_file(
                    path,
                    json_text(document | {"settings": summary.settings, "versions": _versions()}),
                )
            else:
                write_file(path, picture if kind == ".png" else _page(summary, picture, whole=True))

    def _picture(self) -> bytes:
        self.plot(buffer := io.BytesIO())
        return buffer.getvalue()

    def _repr_html_(self) -> str:
        return _page(self.summary(), self._picture(), whole=False)

    def __repr__(self) -> str:
        summary = self.summary()
        return "\n".join(["\n\n".join(map(str, summary.tables)), *summary.notes])


def _page(summary: Summary, picture: bytes, whole: bool) -> str:
    import jinja2

    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    settings = {
        section: {name: json.dumps(plain(v), ensure_ascii=False) for name, v in values.items()}
        for section, values in summary.settings.items()
    }
    template: jinja2.Template = jinja2.Template(source, autoescape=True, trim_blocks=True)
    return template.render(
        summary=summary,
        picture=base64.b64encode(picture).decode(),
        width=int.from_bytes(picture[16:20]),  # from the PNG's header
        settings=settings | {"versions": _versions()},
        whole=whole,
    )


def _versions() -> dict[str, str]:
    packages = ("mpcrbf", "casadi", "numpy", "scipy")
    return {name: metadata.version(name) for name in packages} | {
        "python": platform.python_version()
    }
