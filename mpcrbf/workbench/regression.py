"""Control performance as a regression test.

A check replays the baseline's seeds. A metric may rise by three standard errors of the difference
of two means, kept between a floor, which lets another machine's rounding and the slightly different
model that it gives pass, and a cap, so that a wide spread cannot hide a real loss.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..core.signals import names_of
from ..reporting.files import PathLike
from ..reporting.tables import shown, text_table
from ..simulation.metrics import family, quantiles
from ..simulation.scenario import Scenario
from .baseline import FAILED_TRIALS, Baseline, Figure, Figures
from .scripts import load_scenario
from .trials import Trials, run_trials

SEEDS = 10
SHARES = {
    "cost": (0.04, 0.08),
    "economic_cost": (0.003, math.inf),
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
WORSE = ("controller", "metric", "baseline", "now", "change", "allowed")
STEP_METRICS = ("overshoot", "settling_time")
"""Only a setpoint step has them."""


@dataclass(frozen=True, repr=False)
class Check:
    """`worse` has a row for each metric past its tolerance; `problems` has everything else."""

    baseline: Path
    worse: list[list[str]]
    problems: list[str]
    recorded: bool = False
    notes: Sequence[str] = ()
    trials: Trials | None = None
    """Those that were run, if any were."""

    @property
    def passed(self) -> bool:
        return not (self.worse or self.problems)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        if self.passed:
            verdict = "Recorded" if self.recorded else "As good as"
            return "\n".join([f"{verdict} {self.baseline}.", *self.notes])
        table = [f"Worse than {self.baseline}:", text_table(WORSE, self.worse, left=2)]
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
            return Check(path, [], ["The baseline was not recorded.", *problems], trials=trials)
        Baseline.of(loaded, len(trials.seeds), _figures(trials)).write(path)
        return Check(path, [], [], recorded=True, notes=_failures(trials), trials=trials)
    if not path.exists():
        how = "`mpcrbf check SCENARIO --update`, or `pytest --mpcrbf-update`"
        return Check(path, [], [f"There is no baseline at {path}. Record one with {how}."])
    before = Baseline.read(path)
    trials = run_trials(scored := before.scoring(loaded), before.seeds, workers=workers)
    worse, problems = _compare(scored, before.figures, _figures(trials), before.seeds)
    problems = before.changes_in(scored) + problems + trials.unmet
    return Check(path, worse, problems, notes=_failures(trials), trials=trials)


def _failures(trials: Trials) -> list[str]:
    return [
        f"{name} failed on {len(found)} seeds. On seed {seed}: {text}"
        for name, found in trials.failures.items()
        for seed, text in list(found.items())[:1]
    ]


def _figures(trials: Trials) -> Figures:
    """Each metric over the seeds that finished."""
    figures: Figures = {}
    for name, table in trials.scores.items():
        finished = table[[seed not in trials.failures[name] for seed in trials.seeds]]
        figures[name] = {FAILED_TRIALS: Figure(len(trials.failures[name]), 0)}
        for key, values in zip(trials.scenario.metric_names, finished.T, strict=True):
            if family(key) in SHARES and not np.isnan(values).all():
                # Settling jumps between peaks, and may be infinite on some seeds.
                level = (
                    quantiles(values, 0.5) if family(key) == "settling_time" else np.nanmean(values)
                )
                finite = values[np.isfinite(values)]
                figures[name][key] = Figure(float(level), finite.std() if len(finite) else 0.0)
    return figures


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
            (level, deviation), (value, _) = before[name][key], now[name][key]
            allowed = level + _tolerance(scenario, key, level, 3 * deviation * math.sqrt(2 / seeds))
            if float(f"{value:.4g}") > allowed:  # rounded, as the baseline's was
                change = (
                    f"{(value - level) / abs(level):+.0%}" if level and value < math.inf else "new"
                )
                worse.append([name, key, shown(level), shown(value), change, shown(allowed)])
        lost, new = set(before[name]) - set(now[name]), set(now[name]) - set(before[name])
        others = sorted(lost | {key for key in new if family(key) not in STEP_METRICS})
        if others and now[name][FAILED_TRIALS].level < seeds:
            problems.append(
                f"For {name}, only one of this run and the baseline has {', '.join(others)}. "
                "If meant, update the baseline."
            )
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
    level = abs(level)
    relative = min(max(spread, floor * level), cap * level) if 0 < level < math.inf else 0.0
    return relative + margins.get(family(key), 0.0)
