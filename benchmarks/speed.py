"""Each public operation but a control step beside its peer: `python speed.py [group ...]`.

Answers are compared before times. The groups are networks, start, workbench and files.
"""

import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from gmr import GMM
from sklearn.mixture import GaussianMixture
from timing import as_time, best, require, tour

from mpcrbf import EMRBF, excite, identify, read_data, run_trials, tune
from mpcrbf.controllers import MPC
from mpcrbf.plants import CoolantCSTR, VanDeVusse
from mpcrbf.reporting.tables import shown, text_table

ROWS = []
FIRST_MOVE = """
import sys, time, mpcrbf
model, started = mpcrbf.load_model(sys.argv[1]), time.perf_counter()
from mpcrbf.controllers import MPC
mpc = MPC(model, adapt=True)
mpc.reset(model.dynamics.outputs.centre, model.dynamics.inputs.centre)
mpc.step(model.dynamics.outputs.centre, {model.outputs[0]: model.dynamics.outputs.high[0]})
print(time.perf_counter() - started)
"""


def record(operation, ours, peer, target):
    ROWS.append([operation, as_time(ours), as_time(peer), shown(peer / ours), target])


def peak_megabytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def networks_group():
    def rows(count):
        x = np.random.default_rng(0).uniform(-2, 2, (count, 6))
        return x, np.sin(x[:, 0]) * x[:, 1] + np.abs(x[:, 2]) + 0.1 * np.cos(50 * x.sum(axis=1))

    for count, target in ((3000, "5"), (20_000, "10"), (200_000, "10")):
        x, y = rows(count)
        z, network = np.column_stack([x, y]), EMRBF(8, max_iter=50, tol=0, restarts=1)
        peer = GaussianMixture(8, max_iter=50, tol=0, init_params="k-means++", random_state=0)
        times = (
            best(lambda n=network, x=x, y=y: n.fit(x, y), 3),
            best(lambda p=peer, z=z: p.fit(z), 2),
        )
        require(abs(network.log_likelihood[-1] - peer.score(z)) < 0.5, "likelihood")
        record(f"EM, 50 iterations, {count:,} rows", *times, target)
    megabytes = peak_megabytes(lambda: EMRBF(8, max_iter=3, restarts=1).fit(*rows(1_000_000)))
    ROWS.append(["  a million rows: peak memory", f"{megabytes:.0f} MB", "", "", "1 GB"])
    mixture = network.mixture
    gmm = GMM(8, priors=mixture.shares, means=mixture.means, covariances=mixture.covariances)
    for count, repeats, target in ((1, 200, "10"), (100_000, 3, "3")):
        query = x[:count]
        require(
            np.allclose(network.predict(query), gmm.predict(np.arange(6), query)[:, 0]), "predict"
        )
        times = (
            best(f, repeats)
            for f in (
                lambda q=query: network.predict(q),
                lambda q=query: gmm.predict(np.arange(6), q),
            )
        )
        record(f"predict, {count:,} rows, beside gmr", *times, target)
    free_run()


def free_run():
    from sysidentpy.basis_function import Polynomial
    from sysidentpy.model_structure_selection import FROLS
    from sysidentpy.parameter_estimation import LeastSquares

    data, long = excite(CoolantCSTR(), 4000), excite(CoolantCSTR(), 100_000, seed=1)
    model = identify(data)
    peer = FROLS(
        ylag=2,
        xlag=2,
        order_selection=False,
        n_terms=12,
        basis_function=Polynomial(2),
        estimator=LeastSquares(),
    )
    peer.fit(X=model.dynamics.inputs.scale(data.u), y=model.dynamics.outputs.scale(data.y))
    u, y = model.dynamics.inputs.scale(long.u), model.dynamics.outputs.scale(long.y)
    theirs = best(lambda: peer.predict(X=u, y=y[:2]), 2)
    os.environ["MPCRBF_COMPILE"] = "0"
    interpreted = best(lambda: model.simulate(long))
    del os.environ["MPCRBF_COMPILE"]
    model.simulate(long)
    time.sleep(10)  # for the compile that the first long run starts
    require(
        np.median(
            np.abs(
                peer.predict(X=u[:2000], y=y[:2])
                - model.dynamics.outputs.scale(model.simulate(long[:2000]))
            )
        )
        < 0.1,
        "free run",
    )
    record(
        "Free run, 100,000 steps, beside SysIdentPy",
        best(lambda: model.simulate(long)),
        theirs,
        "20",
    )
    record("  before its code is compiled", interpreted, theirs, "")


def python(code, **environment):
    return subprocess.run(
        [sys.executable, *code],
        check=True,
        capture_output=True,
        text=True,
        env=os.environ | environment,
    ).stdout


def start_group():
    usual = best(lambda: python(["-c", "import numpy, casadi"]))
    record(
        "import mpcrbf, beside numpy and casadi",
        best(lambda: python(["-c", "import mpcrbf"])),
        usual,
        "0.67",
    )
    helping = ["-c", "from mpcrbf.cli import main; main()", "--help"]
    record("mpcrbf --help, beside the same", best(lambda: python(helping)), usual, "0.67")
    for plant, size in ((CoolantCSTR(), "1x1"), (VanDeVusse(), "2x2")):
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            started = time.perf_counter()
            identify(excite(plant, 4000)).save(Path(folder, "model.json"))
            ROWS.append(
                [
                    f"identify, {size}, 4,000 rows",
                    as_time(time.perf_counter() - started),
                    "",
                    "",
                    "10 s" if size == "1x1" else "30 s",
                ]
            )
            seconds = float(
                python(["-c", FIRST_MOVE, str(Path(folder, "model.json"))], MPCRBF_CACHE=folder)
            )
            ROWS.append(
                ["  first move of a new controller, empty cache", as_time(seconds), "", "", "1 s"]
            )
    small, large = (excite(CoolantCSTR(), rows) for rows in (4000, 40_000))
    record(
        "identify, 40,000 rows, beside 4,000",
        *(best(lambda d=d: identify(d), 1) for d in (large, small)),
        "0.1",
    )
    megabytes = [f"{peak_megabytes(lambda d=d: identify(d)):.0f} MB" for d in (large, small)]
    ROWS.append(["  peak memory", *megabytes, "", "tenfold"])


def workbench_group():
    plant = CoolantCSTR()
    (mpc := MPC(identify(excite(plant, 4000)))).compile()
    scenario = tour(plant, {"CA": (0.075, 0.12)})(mpc)
    record(
        "4,000 trials on two cores, beside one",
        *(best(lambda n=n: run_trials(scenario, 4000, workers=n), 1) for n in (2, 1)),
        "1.7",
    )
    short = scenario.replace(duration=6)
    megabytes = [
        f"{peak_megabytes(lambda n=n: run_trials(short, n, workers=2)):.0f} MB"
        for n in (10_000, 1000)
    ]
    ROWS.append(["  peak memory, 10,000 beside 1,000", *megabytes, "", "flat"])
    detuned = scenario.replace(controllers={"c": mpc.replace(move_weights={"qc": 50})})
    ranges = mpc.tuning_ranges() | {"terminal_weight": (0.1, 100)}
    started = time.perf_counter()
    tuning = tune(detuned, ranges=ranges)
    ROWS.append(
        [
            f"tune, {len(tuning.candidates)} candidates on 5 seeds",
            as_time(time.perf_counter() - started),
            "",
            "",
            "60 s",
        ]
    )
    grid = (
        scenario.replace(controllers={"c": mpc.replace(move_weights={"qc": w})})
        for w in np.geomspace(1e-7, 1, 50)
    )
    finest = min(run_trials(s, 10, seed=5).metrics["iae"].mean() for s in grid)
    ROWS.append(
        [
            "  its IAE, beside a fine grid's",
            shown(tuning.after["iae"]),
            shown(finest),
            f"{finest / tuning.after['iae']:.3f}",
            "0.95",
        ]
    )


def files_group():
    table = pd.DataFrame(
        np.random.default_rng(0).normal(size=(1_000_000, 4)).round(4), columns=[*"abcd"]
    )
    table.insert(0, "time", pd.date_range("2024-01-01", periods=len(table), freq="s"))
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "log.csv"), index=False)
        ours, theirs = (
            (lambda: read_data(path, [*"ab"], [*"cd"], "time")),
            (lambda: pd.read_csv(path, parse_dates=["time"])),
        )
        require(np.allclose(ours().y, theirs()[[*"cd"]]), "read_data")
        record("read_data, a million rows, beside pandas", best(ours, 3), best(theirs, 3), "")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for group in sys.argv[1:] or ("networks", "start", "workbench", "files"):
        globals()[f"{group}_group"]()
    print(text_table(["operation", "ours", "peer", "peer / ours", "target"], ROWS))
