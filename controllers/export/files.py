"""Filling the templates, and writing the C files."""

import hashlib
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from mpcrbf import __version__
from mpcrbf.codegen import c_text
from mpcrbf.reporting.files import PathLike, replacing

from ..status import WARNINGS, StatusBit
from ..supervisor import Supervisor
from .names import require_c_name
from .program import ExportedProgram
from .recording import TOLERANCE, record

TEMPLATES = {".h": "header.jinja", ".c": "source.jinja", "_selftest.c": "selftest.jinja"}


@dataclass(frozen=True, repr=False)
class Export:
    files: tuple[Path, ...]
    instance_bytes: int
    """The size of NAME_t."""
    tolerance: float
    """Of the self-test, in the inputs' spreads."""

    def __repr__(self) -> str:
        return (
            f"Wrote {', '.join(map(str, self.files))}.\n"
            f"Each instance takes {self.instance_bytes:,} bytes, and no heap. "
            f"The self-test allows {self.tolerance:g} of each input's spread."
        )


def export(supervisor: Supervisor, kind: str, folder: PathLike, name: str) -> Export:
    """This runs the supervisor, so give it a copy."""
    require_c_name(name)
    supervisor.law.require_exportable()
    paths = {Path(folder, name + ending): template for ending, template in TEMPLATES.items()}
    if taken := [str(path) for path in paths if path.exists() and not _is_as_written(path)]:
        raise ValueError(
            f"This would replace {', '.join(taken)}, which is not as an export left it. "
            "Move it away, or choose another folder or name."
        )
    program = ExportedProgram(supervisor)
    values = _values(supervisor, program, name) | {"kind": kind}
    templates = _templates()
    with ExitStack() as stack:
        for path, template in paths.items():
            text = templates.get_template(template).render(values).encode()
            stack.enter_context(replacing(path)).write_bytes(_seal(text) + b"\n" + text)
    return Export(tuple(paths), program.instance_bytes, TOLERANCE)


def _values(supervisor: Supervisor, program: ExportedProgram, name: str) -> dict[str, Any]:
    estimator = supervisor.estimator
    return {
        "name": name,
        "NAME": name.upper(),
        "version": __version__,
        "estimator": estimator,
        "tracked": supervisor.schedules.tracked,
        "program": program,
        "code": program.code(name),
        "constant_nan": c_text.CONSTANT_NAN,
        "bits": StatusBit,
        "not_ok": int(~WARNINGS),
        "recording": record(program, estimator.system, supervisor.law.prices is not None),
        "tolerance": TOLERANCE,
    }


def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "c_numbers": c_text.numbers,
        "c_string": c_text.string,
        "c_identifiers": c_text.identifiers,
    }
    return environment


def _seal(text: bytes) -> bytes:
    """The first line, by which a later export tells its own files from a user's."""
    return f"/* Written by mpcrbf. Checksum: {hashlib.sha256(text).hexdigest()[:16]} */".encode()


def _is_as_written(path: Path) -> bool:
    first, _, rest = path.read_text(errors="replace").encode().partition(b"\n")
    return first == _seal(rest)
