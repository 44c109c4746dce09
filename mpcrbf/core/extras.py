"""Libraries that only some users need."""

import importlib
from typing import Any


def import_extra(module: str, extra: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{purpose} needs a library that is not installed. Run `pip install {module}`, or "
            f'`pip install ".[{extra}]"` in a clone of mpcrbf.',
            name=module,
        ) from error
