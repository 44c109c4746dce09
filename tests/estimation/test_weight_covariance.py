"""The arithmetic on tiles, against NumPy on whole matrices."""

import numpy as np
import pytest

from mpcrbf.codegen.buffers import Buffers, state
from mpcrbf.codegen.procedures import Procedures
from mpcrbf.estimation.weight_covariance import FIRST_SHARE, Covariance

OUTPUTS, NETWORK, TERMS = 2, 17, 40


class Operands(Buffers):
    v, w, found = (state(OUTPUTS, TERMS) for _ in range(3))
    share, open_share, within = state(OUTPUTS), state(OUTPUTS), state()


@pytest.mark.parametrize("inside", [0, 1])
def test_each_operation_is_that_on_the_whole_matrix(inside):
    rng, covariance, own = np.random.default_rng(0), Covariance(OUTPUTS, NETWORK, TERMS), Operands()
    roots = rng.normal(size=(OUTPUTS, TERMS, TERMS))
    prior, spares = roots @ roots.mT, np.arange(NETWORK, TERMS)
    procedures = Procedures(
        [own, covariance.buffers(prior)],
        times=covariance.times("v", product="found"),
        subtract=covariance.subtract_square("v"),
        forget=covariance.forget("share", "open_share", "within"),
        restart=covariance.restart_weights("v", "w"),
        start=covariance.start_again(),
    )

    def after(operation):
        procedures[operation].run()
        columns = []
        for own.v[:] in np.eye(TERMS):
            procedures["times"].run()
            columns.append(own.found.copy())
        return pytest.approx(np.stack(columns, axis=-1), abs=1e-12)

    own.v[:] = v = rng.normal(0, 0.01, (OUTPUTS, TERMS))
    whole = FIRST_SHARE * prior - v[:, :, None] * v[:, None]
    assert whole == after("subtract")

    own.share[:], own.open_share[:], own.within.value = [0.1, 0.3], [0.5, 0.2], inside
    share, openness = own.share[:, None, None], own.open_share[:, None, None]
    if inside:
        whole = (1 - share) * whole + share * openness * prior
    else:
        whole[:, spares, spares] = (share * prior)[:, spares, spares]
    assert whole == after("forget")

    anew = np.arange(26, 33)
    own.v[:], own.v[:, anew], own.w[:, anew] = 1, 0, [[2], [3]]
    whole[:, anew], whole[:, :, anew] = 0, 0
    whole[:, anew, anew] = [[2], [3]]
    assert whole == after("restart")
    assert FIRST_SHARE * prior == after("start")
