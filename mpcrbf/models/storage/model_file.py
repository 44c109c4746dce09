"""Writing a model file, and reading one of any released version."""

import json
from pathlib import Path
from typing import Any, TypeVar

from ...reporting.files import PathLike, write_file
from ..contents import ModelContents
from ..equation_plant import EquationPlant
from .codecs import InvalidValueError
from .consistency import require_consistent
from .migrations import MIGRATIONS
from .schema import VERSION, PhysicsNeededError, model_schema

FORMAT = "mpcrbf model"
LARGEST_FILE = 100_000_000
"""In bytes: a hundred times a large model's."""
DAMAGE = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""What parts that are missing, or do not fit together, raise."""

M = TypeVar("M", bound=ModelContents)


def write_model(model: ModelContents, path: PathLike, readings: bool) -> None:
    stored = model_schema(type(model)).write(model)
    for each in () if readings else filter(None, (stored, stored["baseline"])):
        each["validation"]["runs"] = None
    document = {"format": FORMAT, "version": VERSION, "model": stored}
    write_file(path, json.dumps(document, allow_nan=False, ensure_ascii=False) + "\n")


def read_model(path: PathLike, kind: type[M], physics: EquationPlant | None) -> M:
    document = _document(path)
    try:
        stored = document["model"]
        for version in range(document["version"], VERSION):
            stored = MIGRATIONS[version](stored)
        model: M = model_schema(kind, physics).read(stored)
        require_consistent(model)
    except PhysicsNeededError as outline:
        raise ValueError(
            f"{path} is a hybrid model, and a file holds no equations. Pass the same plant again, "
            f"as load_model(path, physics=...). It had {outline}."
        ) from None
    except DAMAGE as error:
        cause = str(error) if isinstance(error, InvalidValueError) else f"{error!r:.80}"
        raise ValueError(f"{path} is damaged ({cause}). Copy or save the model again.") from None
    return model


def _document(path: PathLike) -> dict[str, Any]:
    if Path(path).stat().st_size > LARGEST_FILE:
        raise ValueError(f"{path} is larger than any model file ({LARGEST_FILE:,} bytes).")
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError):
        raise ValueError(
            f"{path} is truncated, or is not a model file. Copy or save the model again."
        ) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f"{path} is not a model file. `model.save` writes one.")
    if isinstance(version := document.get("version"), int) and version > VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer mpcrbf; this one reads up to "
            f"{VERSION}. Upgrade mpcrbf."
        )
    return document
