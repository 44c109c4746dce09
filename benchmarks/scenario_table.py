"""The bundled scenarios that track setpoints: cost, and IAE beside tuned baselines.

Costs are under default settings. For the IAE columns each controller, ours included, gets the same
tuning search, and is scored on seeds that the search did not see. About twenty minutes.
"""

import sys

from mpcrbf import run_trials, tune
from mpcrbf.reporting.tables import shown
from mpcrbf.workbench.scripts import bundled, load_scenario
from mpcrbf.workbench.search import combined

BASELINES = ("pid", "scheduled pid", "linear mpc")
TUNED = ("mpc", "inversion", *BASELINES)
ECONOMIC = ("shell_column", "williams_otto")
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
    ratio = errors["mpc"] / min(errors[name] for name in BASELINES if name in errors)
    figures = [shown(errors.get(name, float("nan"))) for name in TUNED]
    print(title, over_oracle, *figures, f"{ratio:.2f}", sep=" | ", flush=True)


if __name__ == "__main__":
    print("scenario", "cost / oracle", *TUNED, "mpc / best baseline", sep=" | ")
    for name in sys.argv[1:] or [name for name in bundled() if name not in ECONOMIC]:
        row(name, scenario := load_scenario(name))
        if name in REACHABLE:
            row(f"{name}, reachable", scenario.replace(setpoints=REACHABLE[name]))
