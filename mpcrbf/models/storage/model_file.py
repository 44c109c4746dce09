"""Writing a model file, and reading one of any released version."""

from typing import Any, TypeVar

from ...reporting.files import PathLike
from ..contents import ModelContents
from ..equation_plant import EquationPlant
from .consistency import require_consistent
from .documents import Format
from .migrations import MIGRATIONS
from .schema import VERSION, PhysicsNeededError, model_schema

MODEL_FILE = Format("model", VERSION)

M = TypeVar("M", bound=ModelContents)


def write_model(model: ModelContents, path: PathLike, readings: bool) -> None:
    MODEL_FILE.write(path, model_document(model, readings))


def read_model(path: PathLike, kind: type[M], physics: EquationPlant | None) -> M:
    document = MODEL_FILE.read(path)
    try:
        with MODEL_FILE.reporting_damage(path):
            return model_from(document, kind, physics)
    except PhysicsNeededError as outline:
        raise ValueError(
            f"{path} is a hybrid model, and a file holds no equations. Pass the same plant again, "
            f"as load_model(path, physics=...). It had {outline}."
        ) from None


def model_document(model: ModelContents, readings: bool) -> dict[str, Any]:
    stored = model_schema(type(model)).write(model)
    for each in () if readings else filter(None, (stored, stored["baseline"])):
        each["validation"]["runs"] = None
    return MODEL_FILE.document(model=stored)


def model_from(document: dict[str, Any], kind: type[M], physics: EquationPlant | None) -> M:
    stored = document["model"]
    for version in range(document["version"], VERSION):
        stored = MIGRATIONS[version](stored)
    model: M = model_schema(kind, physics).read(stored)
    require_consistent(model)
    return model
