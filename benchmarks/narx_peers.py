"""The usual regressors as NARX models, each with its window chosen on training data alone."""

import warnings

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

from mpcrbf import Dataset
from mpcrbf.data.window import held

WARMUP = 50


class GaussianProcess:
    """Length scales from 400 rows, one for each regressor; then a fit to up to 3,000."""

    def fit(self, x, y):
        order = np.random.default_rng(0).permutation(len(x))
        kernel = ConstantKernel() * RBF(np.full(x.shape[1], 3.0), (0.1, 1e3)) + WhiteKernel(
            1e-3, (1e-8, 1)
        )
        kernel = GaussianProcessRegressor(kernel).fit(x[order[:400]], y[order[:400]]).kernel_
        fixed = GaussianProcessRegressor(kernel, optimizer=None)
        self.predict = fixed.fit(x[order[:3000]], y[order[:3000]]).predict
        return self


PEERS = {
    "ARX": [lambda: Ridge(1e-6)],
    "polynomial": [
        lambda degree=degree: make_pipeline(PolynomialFeatures(degree), Ridge(1e-3))
        for degree in (2, 3)
    ],
    "MLP": [
        lambda: MLPRegressor(
            hidden_layer_sizes=32,
            activation="tanh",
            solver="lbfgs",
            alpha=1e-3,
            max_iter=1500,
            tol=1e-9,
            random_state=0,
        )
    ],
    "Gaussian process": [GaussianProcess],
}


def error(run, data, warmup=WARMUP):
    """Free-run RMSE over the standard deviation, for each output, after the warm-up."""
    return np.sqrt(np.nanmean((run - data.y)[warmup:] ** 2, axis=0)) / np.nanstd(data.y, axis=0)


def peer_run(name, experiments, test, lags=(2, 3, 4, 6), warmup=WARMUP):
    """The peer's free run on `test`, with the settings that do best on held-out training data."""
    if name == "jax-sysid":
        from jax_sysid_peer import jax_sysid_run

        return jax_sysid_run(experiments, test, warmup)
    *others, last = experiments
    cut = int(0.75 * len(last))
    options = [(make, n) for make in PEERS[name] for n in lags]
    held_out = last[max(cut - warmup, 0) :]
    runs = (_run(*option, [*others, last[:cut]], held_out, warmup) for option in options)
    scores = [error(run, held_out, warmup).mean() for run in runs]
    return _run(*options[int(np.argmin(scores))], experiments, test, warmup)


def _run(make, lags, experiments, test, warmup):
    # To a peer, a measured disturbance is one more input.
    *experiments, test = (Dataset(np.hstack([e.u, e.d]), e.y) for e in (*experiments, test))
    u, y = (np.vstack([getattr(e, group) for e in experiments]) for group in "uy")

    def scaled(data):
        return data.replace(
            (data.u - u.mean(0)) / u.std(0), (data.y - y.mean(0)) / y.std(0), data.d
        )

    x, target = map(np.vstack, zip(*(scaled(e).windows(lags) for e in experiments), strict=True))
    with warnings.catch_warnings(action="ignore"):
        regressor = make().fit(x, target.squeeze())
    test = scaled(test)
    test = test.replace(held(test.u), held(test.y), test.d)
    run = test.y.copy()
    for k in range(warmup, len(run)):
        window = np.hstack([run[k - lags : k], test.u[k - lags : k]])[::-1].T.reshape(1, -1)
        run[k] = np.clip(regressor.predict(window), -10, 10)
    return run * y.std(0) + y.mean(0)
