"""Types shared by the whole package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Expr: TypeAlias = Any
"""A CasADi SX, MX or DM, or a float mixed with them."""
Limit: TypeAlias = tuple[float | None, float | None]


class Fields:
    """Values by attribute. An unknown name raises, and lists the known ones."""

    def __init__(self, /, **values: Any) -> None:
        vars(self).update(values)

    def __getitem__(self, name: str) -> Any:
        """For a name that is no identifier, such as "FIC101.OP"."""
        return getattr(self, name)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"Unknown name {name!r}. Known: {', '.join(vars(self))}.")


class Default(float):
    """A side of a limit that the user did not state. It stays so in `MPC(**other.settings)`."""
