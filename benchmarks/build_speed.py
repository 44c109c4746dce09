"""Compiling, a first run, the walked step and exported C's size: `python build_speed.py [DIR]`.

DIR is a checkout of another release, which is then measured in the same run, on the same models.
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from timing import best, python, tour

from mpcrbf import excite, identify, load_model
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR, VanDeVusse
from mpcrbf.reporting.tables import shown, text_table

CASES = {
    "1x1": (CoolantCSTR, {"CA": (0.075, 0.12)}, {"CA": (None, 0.095)}),
    "2x2": (VanDeVusse, {"cB": (0.75, 0.9), "T": (106, 112)}, {"T": (None, 108)}),
}
REPEATS = 3


def mean_step(scenario):
    return 1e6 * np.min([scenario.run()["c"].step_times for _ in range(5)], axis=0).mean()


def in_this_process(task, size, model_file):
    kind, ranges, limits = CASES[size]
    model = load_model(model_file)
    started = time.perf_counter()
    mpc = MPC(model, limits=limits, adapt=task == "adapting")
    if task == "first run":
        tour(kind(), ranges, 20_000, 30)(mpc).run()
        return {}
    mpc.compile()
    built = time.perf_counter() - started
    step = mean_step(tour(kind(), ranges, 600, 30)(mpc))
    if task == "walked":
        return {"step with no compiler, µs": step}
    if task == "adapting":
        return {"adapting step, µs": step}
    with tempfile.TemporaryDirectory() as folder:
        instance = mpc.export_c(folder, "k").instance_bytes
        subprocess.run(["gcc", "-Os", "-c", "k.c"], cwd=folder, check=True)
        code = int(subprocess.check_output(["size", "k.o"], cwd=folder).splitlines()[1].split()[0])
    return {
        "building and compiling, s": built,
        "compiled step, µs": step,
        "an exported instance, kB": instance / 1e3,
        "its code at -Os, kB": code / 1e3,
    }


def in_a_new_process(checkout, task, size, model_file):
    """With an empty cache."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        settings = {"MPCRBF_CACHE": cache, "MPCRBF_COMPILE": "0" if task == "walked" else "1"}
        printed = python(__file__, task, size, model_file, PYTHONPATH=checkout, **settings)
    return json.loads(printed)


def figures(checkout, size, model_file):
    found = {}
    for task in ("compiled", "adapting", "walked"):
        runs = [in_a_new_process(checkout, task, size, model_file) for _ in range(REPEATS)]
        found |= {name: min(run[name] for run in runs) for name in runs[0]}
    first_run = partial(in_a_new_process, checkout, "first run", size, model_file)
    return found | {"a new process, 20,000 steps, s": best(first_run, REPEATS)}


def compare(checkouts):
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for size, (kind, _, _) in CASES.items():
            identify(excite(kind(), 4000)).save(model_file := Path(folder, "model.json"))
            ours, *others = (figures(checkout, size, model_file) for checkout in checkouts)
            for name, figure in ours.items():
                beside = [shown(n) for other in others for n in (other[name], figure / other[name])]
                rows.append([f"{size}, {name}", shown(figure), *beside])
    print(text_table(["", "this one", "the other", "ratio"][: len(rows[0])], rows))


if __name__ == "__main__":
    if len(sys.argv) == 4:
        print(json.dumps(in_this_process(*sys.argv[1:])))
    else:
        compare([str(Path(each).resolve()) for each in (Path(__file__).parents[1], *sys.argv[1:])])
