"""The experiments of both papers, as medians over seeds. Writes papers.png to the given folder."""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from narx_peers import error

from mpcrbf import EMRBF, RBF, Dataset, excite, identify
from mpcrbf.plants import CoolantCSTR
from mpcrbf.reporting.tables import text_table

SEEDS, ROWS, NOISE = range(20), 200, 0.09
GRID = np.linspace(0, 1, 1001)
figure = Figure((15, 8), layout="constrained")
axes = iter(figure.subplots(2, 3).ravel())
table = []


def step(x):
    return 1.0 * (x > 0.5)


def sine(x):
    return np.sin(2 * np.pi * x)


def curves(title, truth, networks, rows=ROWS, noise=NOISE, even=False):
    """RMSE against the noise-free function. The picture shows the first seed."""
    axis = next(axes)
    for name, (make, paper) in networks.items():
        errors = []
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            x = np.linspace(0, 1, rows) if even else rng.uniform(size=rows)
            y = truth(x) + noise * rng.normal(size=rows)
            fitted = make(seed).fit(x, y).predict(GRID)
            errors.append(np.sqrt(np.mean((fitted - truth(GRID)) ** 2)))
            if seed == 0:
                axis.plot(GRID, fitted, label=f"{name}")
                points = x, y
        table.append([title, name, f"{np.median(errors):.3f}", paper])
    axis.plot(*points, ".", color="grey", markersize=4, zorder=0)
    axis.plot(GRID, truth(GRID), "k--", linewidth=1, label="truth")
    axis.set(title=title, xlabel="x", ylabel="y")
    axis.legend()


def xor():
    corners, parity = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), np.array([0, 1, 1, 0])
    network, axis = RBF(width=0.8).fit(corners, parity), next(axes)
    a, b = np.meshgrid(*[np.linspace(-0.4, 1.4, 80)] * 2)
    surface = network.predict(np.column_stack([a.ravel(), b.ravel()])).reshape(a.shape)
    axis.clabel(axis.contour(a, b, surface, [0.1, 0.3, 0.5, 0.7, 0.9], cmap="coolwarm"))
    axis.scatter(*corners.T, c=parity, cmap="coolwarm", edgecolors="black")
    axis.set(title="XOR (Lowe, figure 3)")
    table.append(
        ["XOR", "interpolation", f"{np.abs(network.predict(corners) - parity).max():.0e}", "exact"]
    )


def threshold_record(samples, seed, noise=0.01):
    """The paper's step, with dynamics: y+ = 0.7 y + 0.3 (u > 0.5)."""
    rng = np.random.default_rng(seed)
    u, y = np.repeat(rng.uniform(size=samples), 4)[:samples], np.zeros(samples)
    for k in range(samples - 1):
        y[k + 1] = 0.7 * y[k] + 0.3 * (u[k] > 0.5)
    return Dataset(u=u, y=y + noise * y.std() * rng.normal(size=samples))


def plants():
    """The paper's claim: unrefined, the RBF wins on smooth reactors and EMRBF on jumps."""
    records = {
        "smooth reactor": (lambda n, seed: excite(CoolantCSTR(), n, seed=seed), 2, "RBF wins"),
        "threshold plant": (threshold_record, 1, "EMRBF wins"),
    }
    for title, (record, lags, claim) in records.items():
        axis, test = next(axes), record(1000, 99)
        axis.plot(test.y[:250], "k", linewidth=2.5, alpha=0.3, label="measured")
        for name, make in {
            "RBF, 20 centres": lambda seed: RBF(20, seed=seed),
            "EMRBF, 20 spherical": lambda seed: EMRBF(20, "spherical", seed=seed),
            "EMRBF, 4 full": lambda seed: EMRBF(4, seed=seed),
        }.items():
            fixed = {"lags": lags, "delays": 0, "lead": False, "refine": False}
            models = [identify(record(2000, s), network=make(s), **fixed) for s in range(5)]
            runs = [model.simulate(test, 50) for model in models]
            table.append(
                [title, name, f"{np.median([error(run, test) for run in runs]):.3f}", claim]
            )
            axis.plot(runs[0][:250], linewidth=1, label=name)
        axis.set(title=f"{title}: free run, unrefined", xlabel="sample", ylabel="y")
        axis.legend()


curves(
    "step",
    step,
    {
        "EMRBF, 3 spherical": (lambda seed: EMRBF(3, "spherical", seed=seed), "0.18"),
        "RBF, 3 by k-means": (lambda seed: RBF(3, seed=seed), "0.22"),
    },
)
curves(
    "sine",
    sine,
    {
        "EMRBF, 10 spherical": (lambda seed: EMRBF(10, "spherical", seed=seed), "0.12"),
        "EMRBF, 6 full": (lambda seed: EMRBF(6, seed=seed), "0.06"),
        "RBF, 10 by k-means": (lambda seed: RBF(10, seed=seed), "0.05"),
    },
)
curves(
    "20 noisy points (Lowe, figure 2)",
    sine,
    {
        f"{n} random splines": (
            lambda seed, n=n: RBF(n, "thin_plate", placement="random", seed=seed),
            fit,
        )
        for n, fit in {3: "too stiff", 7: "close", 20: "fits the noise"}.items()
    },
    rows=20,
    noise=0.2,
    even=True,
)
xor()
plants()
print(text_table(["experiment", "network", "error", "paper"], table, left=2))
folder = Path(sys.argv[1] if len(sys.argv) > 1 else "mpcrbf-out")
folder.mkdir(parents=True, exist_ok=True)
figure.savefig(folder / "papers.png", dpi=90)
