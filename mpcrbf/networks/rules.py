"""A mixture's populations as fuzzy rules."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..core.types import Array
from .mixture import Mixture


@dataclass(frozen=True, repr=False)
class Rule:
    """Near `centre`, within about `width`, y = `output` + (x - `centre`) @ `slopes`."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    share: float
    centre: Array
    width: Array
    output: Array
    slopes: Array

    def __repr__(self) -> str:
        near = zip(self.inputs, self.centre, self.width, strict=True)
        lines = ["IF " + " AND ".join(f"{n} is {c:.5g} ± {w:.2g}" for n, c, w in near)]
        for name, level, slopes in zip(self.outputs, self.output, self.slopes.T, strict=True):
            terms = [
                f" {_signed(slope, 3)} ({n} {_signed(-c, 5)})"
                for n, c, slope in zip(self.inputs, self.centre, slopes, strict=True)
                if slope
            ]
            lines.append(f"  THEN {name} = {level:.5g}{''.join(terms)}")
        return "\n".join([*lines, f"  ({self.share:.0%} of the data)"])


class Rules(list[Rule]):
    """The largest population first."""

    def __repr__(self) -> str:
        return "\n".join(map(repr, self))


def rules_of(mixture: Mixture, inputs: Sequence[str], outputs: Sequence[str]) -> Rules:
    """For a mixture over (x, y) in the signals' own units."""
    size = mixture.means.shape[1]
    if len(inputs) + len(outputs) != size:
        raise ValueError(f"Give {size} names in all, one for each input and output.")
    given, wanted = np.split(np.arange(size), [len(inputs)])
    slopes = mixture.regression(given, wanted)[0][:, 1:]
    widths = np.sqrt(mixture.covariances[:, given, given])
    centres, levels = mixture.means[:, given], mixture.means[:, wanted]
    return Rules(
        Rule(inputs, outputs, float(mixture.shares[j]), centres[j], widths[j], levels[j], slopes[j])
        for j in np.argsort(-mixture.shares)
    )


def _signed(value: float, digits: int) -> str:
    return f"{'-' if value < 0 else '+'} {abs(value):.{digits}g}"
