"""Every bundled scenario: cost against the oracle, and tracking against tuned baselines.

Costs are under default settings. For the IAE columns each controller, ours included, gets the same
tuning search, and is scored on seeds that the search did not see. About ten minutes.
"""

import sys

from mpcrbf import run_trials, tune
from mpcrbf.reporting.tables import shown, text_table
from mpcrbf.workbench.scripts import bundled, load_scenario
from mpcrbf.workbench.search import combined

TUNED = ("mpc", "inversion", "pid", "scheduled pid", "linear mpc")
REACHABLE = {
    "van_de_vusse": {"cB": {0.1: 0.95, 0.5: 0.8, 0.9: 1.0}, "T": {0.1: 110, 0.5: 106, 0.9: 108}},
    "economou": {"CB": {100: 0.48, 800: 0.507, 2600: 0.49}},
}


def row(title, scenario):
    costs = {
        name: scores["cost"] for name, scores in run_trials(scenario, 10).quantile(0.5).items()
    }
    errors = {
        name: combined(
            scenario,
            tune(scenario, name, candidates=200 if "pid" in name else 40, seeds=2).after,
            "iae",
        )
        for name in TUNED
        if name in costs
    }
    over_oracle = f"{costs['mpc'] / costs['oracle']:.3f}" if "oracle" in costs else "-"
    ratio = errors["mpc"] / min(errors.get(name, float("inf")) for name in ("pid", "linear mpc"))
    verdict = "baseline wins" if ratio > 1.05 else "tie" if ratio > 0.95 else ""
    return [
        title,
        over_oracle,
        *(shown(errors.get(name, float("nan"))) for name in TUNED),
        f"{ratio:.2f}",
        verdict,
    ]


if __name__ == "__main__":
    rows = []
    for name in sys.argv[1:] or bundled():
        scenario = load_scenario(name)
        rows.append(row(name, scenario))
        if name in REACHABLE:
            rows.append(
                row(f"{name}, reachable setpoints", scenario.replace(setpoints=REACHABLE[name]))
            )
    print(text_table(["scenario", "cost / oracle", *TUNED, "mpc / baseline", ""], rows))
