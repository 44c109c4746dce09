"""What every picture shares: its style, and where it goes."""

import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.types import Array
from .files import PathLike, replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#666666")
LIMIT = "#B00020"
RUNAWAY = 8.0
"""How many times the median curve's span another may have, and stay in view."""
STYLE: Any = {
    "text.parse_math": False,  # a signal's name is text, even with a $ in it
    "axes.grid": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
}
FILE_BACKENDS = ("agg", "cairo", "pdf", "pgf", "ps", "svg", "template")
"""matplotlib's own that cannot show a figure. Any other may, as an editor's does."""
Target = PathLike | io.BytesIO | None


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def keep_in_view(axis: "Axes", curves: Sequence[Array], orders: Array) -> None:
    """Fit the axis to the calmer curves, if one runs so far off that it would flatten them.

    `orders` are the values that the curves should be near, such as the start and the setpoints.
    """
    orders = orders[np.isfinite(orders)]
    if not (values := [v for c in curves if len(v := np.append(c[np.isfinite(c)], orders))]):
        return
    ranked = sorted(values, key=np.ptp)
    reach = RUNAWAY * np.ptp(ranked[(len(ranked) - 1) // 2])
    if 0 < reach < np.ptp(ranked[-1]):
        shown = np.concatenate([each for each in ranked if np.ptp(each) <= reach])
        axis.set_ylim(shown.min() - 0.3 * np.ptp(shown), shown.max() + 0.3 * np.ptp(shown))
        axis.set_title(
            "cut off where a run leaves the scale", loc="right", fontsize=8, color="grey"
        )


def picture(
    draw: Callable[["Figure"], object], size: tuple[float, float], path: Target
) -> "Figure":
    """Draw, then save to `path` or, without one, show where there is a screen."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(STYLE):
        figure = _managed(size) if path is None else Figure(size, layout="constrained")
        draw(figure)
        if isinstance(path, io.BytesIO):
            figure.savefig(path, format="png", dpi=120)
        elif path is not None:
            with replacing(path) as scratch:
                figure.savefig(scratch, format=scratch.suffix[1:] or "png", dpi=120)
    if path is None:
        _show(figure)
    return figure


def _managed(size: tuple[float, float]) -> "Figure":
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")


def _show(figure: "Figure") -> None:
    import matplotlib
    from matplotlib import pyplot

    if matplotlib.get_backend().lower() in FILE_BACKENDS:
        pyplot.close(figure)
    else:
        pyplot.show()
