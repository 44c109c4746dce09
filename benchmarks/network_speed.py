"""EM, prediction and free runs, each beside a peer. Answers are compared before times."""

import os
import time
import warnings
from functools import partial

import numpy as np
from gmr import GMM
from sklearn.mixture import GaussianMixture
from sysidentpy.basis_function import Polynomial
from sysidentpy.model_structure_selection import FROLS
from sysidentpy.parameter_estimation import LeastSquares
from timing import best, require, show, show_memory

from mpcrbf import EMRBF, excite, identify
from mpcrbf.plants import CoolantCSTR


def rows(count, inputs=6):
    x = np.random.default_rng(0).uniform(-2, 2, (count, inputs))
    return x, np.sin(x[:, 0]) * x[:, 1] + np.abs(x[:, 2]) + 0.1 * np.cos(50 * x.sum(axis=1))


def fitting(count, columns, populations):
    x, y = rows(count, columns - 1)
    z, network = np.column_stack([x, y]), EMRBF(populations, max_iter=50, tol=0, restarts=1)
    peer = GaussianMixture(populations, max_iter=50, tol=0, init_params="k-means++", random_state=0)
    times = best(partial(network.fit, x, y), 3), best(partial(peer.fit, z), 2)
    require(abs(network.log_likelihood[-1] - peer.score(z)) < 0.5, "likelihood")
    show(f"EM, {count:,} rows, {columns} columns, {populations} populations", *times)
    return network


def predicting(network):
    mixture = network.mixture
    peer = GMM(len(mixture), mixture.shares, mixture.means, mixture.covariances)
    for count, repeats in ((1, 200), (100_000, 3)):
        x = rows(count)[0]
        ours, theirs = partial(network.predict, x), partial(peer.predict, np.arange(6), x)
        require(np.allclose(ours(), theirs()[:, 0]), "predict")
        show(f"predict, {count:,} rows, beside gmr", best(ours, repeats), best(theirs, repeats))


def free_run():
    data, long = excite(CoolantCSTR(), 4000), excite(CoolantCSTR(), 100_000, seed=1)
    model = identify(data)
    scale_u, scale_y = model.dynamics.inputs.scale, model.dynamics.outputs.scale
    terms = {"order_selection": False, "n_terms": 12, "basis_function": Polynomial(2)}
    peer = FROLS(ylag=2, xlag=2, estimator=LeastSquares(), **terms)
    peer.fit(X=scale_u(data.u), y=scale_y(data.y))
    ours, theirs = (
        partial(model.simulate, long),
        partial(peer.predict, X=scale_u(long.u), y=scale_y(long.y[:2])),
    )
    os.environ["MPCRBF_COMPILE"] = "0"
    interpreted, peers = best(ours), best(theirs, 2)
    del os.environ["MPCRBF_COMPILE"]
    require(np.median(np.abs(theirs() - scale_y(ours()))) < 0.1, "free run")
    time.sleep(10)  # for the compile that the first long run starts
    show("Free run, 100,000 steps, beside SysIdentPy", best(ours), peers)
    show("  before its code is compiled", interpreted, peers)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    fitting(3000, 7, 8)
    fitting(60_000, 8, 16)
    predicting(fitting(200_000, 7, 8))
    show_memory("EM, a million rows", lambda: EMRBF(8, max_iter=3, restarts=1).fit(*rows(10**6)))
    free_run()
