"""Type aliases shared by the whole package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]
Expr: TypeAlias = Any
"""A CasADi SX, MX or DM, or a float mixed with them."""
Limit: TypeAlias = tuple[float | None, float | None]
