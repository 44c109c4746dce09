"""The baseline file: an experiment's terms, and how each controller did in it."""

import json
import math
from collections import ChainMap
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..core.checks import count, interval, number
from ..core.signals import names_of
from ..reporting.files import write_file
from ..reporting.tables import json_text
from ..simulation.metrics import HEADINGS, family, least_of
from ..simulation.scenario import Scenario
from .terms import (
    StatedLimits,
    Terms,
    bounds_of,
    changed_terms,
    loosened_bounds,
    scored_by,
    terms_of,
)
from .trials import MOST_TRIALS

FORMAT, VERSION = "mpcrbf baseline", 2
FAILED_TRIALS = "failed_trials"
WEIGHTS = ("weights", "move_weights")


class Figure(NamedTuple):
    """A metric over the seeds."""

    level: float
    deviation: float


Figures = dict[str, dict[str, Figure]]
"""By controller and metric."""


@dataclass(frozen=True)
class Baseline:
    seeds: int
    figures: Figures
    terms: Terms
    bounds: StatedLimits
    weights: dict[str, dict[str, float]] | None
    """Those of `cost`. Version 1 has none, and of the terms only those of `scored_by`."""

    @classmethod
    def of(cls, scenario: Scenario, seeds: int, figures: Figures) -> "Baseline":
        yardstick = scenario.yardstick
        weights = {
            setting: dict(zip(names, getattr(yardstick, setting).tolist(), strict=True))
            for setting, names in zip(WEIGHTS, (yardstick.tracked, yardstick.inputs), strict=True)
        }
        return cls(seeds, figures, terms_of(scenario), bounds_of(scenario), weights)

    def scoring(self, scenario: Scenario) -> Scenario:
        """The scenario, scored as this baseline was."""
        if self.weights is None:  # version 1 went by the first controller that had a setting
            first = {
                setting: ChainMap(getattr(scenario, setting), *own.values())
                for setting in (*WEIGHTS, "limits")
                for own in [scenario.by_controller(setting)]
            }
            outputs = names_of(scenario.plant.outputs)
            zones = {name: limit for name, limit in first["limits"].items() if name in outputs}
            return scenario.replace(**first | {"limits": zones | dict(scenario.limits)})
        signals = scenario.yardstick.tracked + scenario.yardstick.inputs
        kept = {
            s: {n: w for n, w in own.items() if n in signals} for s, own in self.weights.items()
        }
        return scenario.replace(**kept)

    def changes_in(self, scenario: Scenario) -> list[str]:
        now = scored_by(scenario) if self.weights is None else terms_of(scenario)
        return changed_terms(self.terms, now) + loosened_bounds(self.bounds, bounds_of(scenario))

    def write(self, path: Path) -> None:
        """A metric or a term a line, so that a change to the file is easy to review."""
        figures = {
            name: {key: f"{f.level:.4g} ± {f.deviation:.2g}" for key, f in own.items()}
            for name, own in self.figures.items()
        }
        bounds = {name: f"{low!r} to {high!r}" for name, (low, high) in self.bounds.items()}
        header = {"format": FORMAT, "version": VERSION, "seeds": self.seeds}
        experiment = {"judged_by": self.terms, "kept": bounds, **(self.weights or {})}
        write_file(path, json_text(header | experiment | {"controllers": figures}))

    @classmethod
    def read(cls, path: Path) -> "Baseline":
        try:
            document = json.loads(path.read_bytes())
            if document["format"] != FORMAT:
                raise ValueError("It has another format.")
            if count(document["version"], "The version") <= VERSION:
                return cls._from(document)
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            cause = f"It lacks {error}." if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is damaged, or is not a baseline. Restore it, or record it again. {cause}"
            ) from None
        raise ValueError(f"{path} is from a newer mpcrbf. Upgrade mpcrbf.")

    @classmethod
    def _from(cls, document: dict[str, Any]) -> "Baseline":
        seeds = count(document["seeds"], "The number of seeds", 1, MOST_TRIALS)
        figures = {name: _figures(own, seeds) for name, own in document["controllers"].items()}
        terms = {name: text.strip() for name, text in document["judged_by"].items()}
        if document["version"] == 1:
            return cls(seeds, figures, terms, {}, None)
        bounds = {n: interval(text.split(" to "), n) for n, text in document["kept"].items()}
        weights = {
            setting: {
                n: number(w, f"A weight of {n}", least=0) for n, w in document[setting].items()
            }
            for setting in WEIGHTS
        }
        return cls(seeds, figures, terms, bounds, weights)


def _figures(stored: dict[str, str], seeds: int) -> dict[str, Figure]:
    figures = {key: Figure(*map(float, text.split("±"))) for key, text in stored.items()}
    for key, (level, deviation) in figures.items():
        if family(key) not in (*HEADINGS, FAILED_TRIALS):
            raise ValueError(f"{key} is no metric.")
        if not (family(key) == "settling_time" and level == math.inf):
            number(level, key, least=least_of(key))
        number(deviation, f"The deviation of {key}", least=0)
    if figures[FAILED_TRIALS].level >= seeds:
        raise ValueError("It has a controller that failed on every seed.")
    return figures
