"""Control performance as a regression test.

A check replays the baseline's seeds. A metric may rise by three standard errors of the difference
of two means, kept between a floor, which lets another machine's rounding and the slightly different
model that it gives pass, and a cap, so that a wide spread cannot hide a real loss.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.signals import names_of
from ..reporting.files import PathLike, write_file
from ..reporting.tables import json_text, shown, text_table
from ..simulation.metrics import family, quantiles
from ..simulation.scenario import Scenario
from .scripts import load_scenario
from .trials import Trials, run_trials

FORMAT, VERSION, SEEDS = "mpcrbf baseline", 1, 10
SHARES = {
    "cost": (0.04, 0.08),
    "iae": (0.05, 0.08),
    "ise": (0.04, 0.08),
    "travel": (0.3, 0.6),
    "overshoot": (0.5, math.inf),
    "settling_time": (1.0, math.inf),
    "offset": (1.0, math.inf),
    "violations": (0.25, 0.75),
    "failed_solves": (0.0, 0.5),
    "rejected": (0.5, math.inf),
}
"""The floor and the cap of each tolerance, as shares of the baseline."""
Figures = dict[str, dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Check:
    """`worse` has a row for each metric past its tolerance; `problems` has everything else."""

    baseline: Path
    worse: list[list[str]]
    problems: list[str]
    recorded: bool = False
    notes: Sequence[str] = ()

    @property
    def passed(self) -> bool:
        return not (self.worse or self.problems)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.passed:
            verdict = "Recorded" if self.recorded else "As good as"
            return "\n".join([f"{verdict} {self.baseline}.", *self.notes])
        header = ["controller", "metric", "baseline", "now", "change", "allowed"]
        table = [f"Worse than {self.baseline}:", text_table(header, self.worse, left=2)]
        return "\n".join([*table * bool(self.worse), *self.problems, *self.notes])


def check(
    scenario: Scenario | PathLike,
    baseline: PathLike | None = None,
    *,
    update: bool = False,
    seeds: int | None = None,
    workers: int | None = None,
) -> Check:
    """Compare with the baseline, which by default stands beside the script; or `update` it.

    `seeds` is how many to record. A baseline is not recorded while a requirement is unmet.
    """
    loaded = scenario if isinstance(scenario, Scenario) else load_scenario(scenario)
    if baseline is None and loaded.script is None:
        raise ValueError("Give the `baseline` file's path, since this scenario has no script.")
    path = Path(baseline or Path(str(loaded.script)).with_suffix(".baseline.json"))
    if update:
        trials = run_trials(loaded, SEEDS if seeds is None else seeds, workers=workers)
        always = [
            name for name, failed in trials.failures.items() if len(failed) == len(trials.seeds)
        ]
        if problems := trials.unmet + _failures(trials) * bool(always):
            return Check(path, [], ["The baseline was not recorded.", *problems])
        header = {"format": FORMAT, "version": VERSION, "seeds": len(trials.seeds)}
        write_file(
            path, json_text(header | {"judged_by": _terms(loaded), "controllers": _record(trials)})
        )
        return Check(path, [], [], recorded=True, notes=_failures(trials))
    if not path.exists():
        how = "`mpcrbf check SCENARIO --update`, or `pytest --mpcrbf-update`"
        return Check(path, [], [f"There is no baseline at {path}. Record one with {how}."])
    count, terms, before = _read(path)
    trials = run_trials(loaded, count, workers=workers)
    worse, problems = _compare(loaded, before, _record(trials), count)
    return Check(
        path,
        worse,
        _changed_terms(terms, _terms(loaded)) + problems + trials.unmet,
        notes=_failures(trials),
    )


def _failures(trials: Trials) -> list[str]:
    return [
        f"{name} failed on {len(found)} seeds. On seed {seed}: {text}"
        for name, found in trials.failures.items()
        for seed, text in list(found.items())[:1]
    ]


def _terms(scenario: Scenario) -> dict[str, str]:
    """What the metrics are measured against. Loosening any of it would hide a regression."""
    limits = zip(names_of(scenario.plant.outputs), scenario.yardstick.output_limits.T, strict=True)
    terms = {f"limit of {name}": f"{low:.8g} to {high:.8g}" for name, (low, high) in limits}
    return {"number of samples": str(scenario.samples), **terms}


def _changed_terms(before: dict[str, str], now: dict[str, str]) -> list[str]:
    return [
        f"The {name} was {before.get(name)} and is {now.get(name)}. If meant, update the baseline."
        for name in before | now
        if before.get(name) != now.get(name)
    ]


def _record(trials: Trials) -> Figures:
    """Each metric over the seeds that finished, as "level ± deviation" on a line of its own."""
    record: Figures = {}
    for name, table in trials.scores.items():
        finished = table[[seed not in trials.failures[name] for seed in trials.seeds]]
        record[name] = {"failed_trials": f"{len(trials.failures[name])} ± 0"}
        for key, values in zip(trials.scenario.metric_names, finished.T, strict=True):
            if family(key) in SHARES and not np.isnan(values).all():
                # Settling jumps between peaks, and may be infinite on some seeds.
                level = (
                    quantiles(values, 0.5) if family(key) == "settling_time" else np.nanmean(values)
                )
                finite = values[np.isfinite(values)]
                deviation = finite.std() if len(finite) else 0.0
                record[name][key] = f"{level:.4g} ± {deviation:.2g}"
    return record


def _read(path: Path) -> tuple[int, dict[str, str], Figures]:
    try:
        document = json.loads(path.read_bytes())
        newer = document["format"] == FORMAT and document["version"] > VERSION
        if not newer:
            for metrics in document["controllers"].values():
                for text in metrics.values():
                    _parsed(text)
            return int(document["seeds"]), dict(document["judged_by"]), document["controllers"]
    except (AttributeError, LookupError, TypeError, ValueError):
        raise ValueError(
            f"{path} is damaged, or is not a baseline. Restore it, or record it again."
        ) from None
    raise ValueError(f"{path} is from a newer mpcrbf. Upgrade mpcrbf.")


def _parsed(text: str) -> tuple[float, float]:
    level, deviation = map(float, text.split("±"))
    return level, deviation


def _compare(
    scenario: Scenario, before: Figures, now: Figures, seeds: int
) -> tuple[list[list[str]], list[str]]:
    worse, problems = [], []
    for name in before | now:
        if name not in before or name not in now:
            problems.append(
                f"{name} is in only one of the scenario and the baseline. Update the baseline."
            )
            continue
        for key in [key for key in before[name] if key in now[name]]:
            (level, deviation), (value, _) = _parsed(before[name][key]), _parsed(now[name][key])
            allowed = level + _tolerance(scenario, key, level, 3 * deviation * math.sqrt(2 / seeds))
            if value > allowed:
                change = f"{value / level - 1:+.0%}" if level and value < math.inf else "new"
                worse.append([name, key, shown(level), shown(value), change, shown(allowed)])
        others = {
            key for key in set(before[name]) ^ set(now[name]) if family(key) in ("iae", "travel")
        }
        if others and not any(row[:2] == [name, "failed_trials"] for row in worse):
            problems.append(f"{name} has other signals than in the baseline. Update the baseline.")
    return worse, problems


def _tolerance(scenario: Scenario, key: str, level: float, spread: float) -> float:
    floor, cap = SHARES.get(family(key), (0.0, 0.0))
    outputs = scenario.plant.outputs
    signal = key.partition("[")[2][:-1] or next(iter(scenario.setpoints), "")
    noise = dict(zip(names_of(outputs), (s.noise for s in outputs), strict=True)).get(signal, 0.0)
    size = float(np.abs(scenario.plant.start()[1]).max())
    # Figures that are near zero also get a margin in their own units.
    margins = {
        "overshoot": 3.0,
        "settling_time": 5 * scenario.plant.dt,
        "offset": noise + 1e-9 * size,
        "rejected": 1.0,
    }
    relative = min(max(spread, floor * level), cap * level) if 0 < level < math.inf else 0.0
    return relative + margins.get(family(key), 0.0)
