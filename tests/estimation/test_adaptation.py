from pathlib import Path

import numpy as np
import pytest

from mpcrbf import load_model
from mpcrbf.codegen.buffers import Buffers, state
from mpcrbf.codegen.procedures import Procedures
from mpcrbf.codegen.statements import Assign, Unused
from mpcrbf.estimation.adaptation import AdaptiveFilter
from mpcrbf.estimation.weight_covariance import FIRST_SHARE, Covariance
from mpcrbf.estimation.weight_learner import PLANT_CHANGE, correct, learner_buffers

SAMPLES = Path(__file__).parents[1] / "samples" / "model-1"


def innovations_and_gradients(dynamics, u, y, change):
    """With the weights changed after the start, and nothing learned."""
    adaptable = dynamics.adaptable()
    estimator, rows = AdaptiveFilter(adaptable), []
    estimator.sample.y[:], estimator.sample.u[:] = y[0], u[0]
    procedures, estimator.sample.at_rest.value = estimator.on_its_own(), 1
    procedures["reset"].run()
    adaptable.views(estimator.numbers.theta)[0][:] += change
    for estimator.sample.u[:], estimator.sample.y[:] in zip(u[1:], y[1:], strict=True):
        procedures["update"].run()
        rows.append((estimator.history.innovation.copy(), estimator.adaptation.gradient.copy()))
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("kind", ["default", "dead-times", "rbf", "filters"])
def test_the_gradient_through_the_filter_matches_finite_differences(kind):
    """The method leaves out how the filter's gain depends on the weights. That multiplies the
    innovations, so the readings here are the model's own, and the gradient must be exact."""
    model, rng = load_model(SAMPLES / f"{kind}.json"), np.random.default_rng(0)
    system = model.dynamics.system
    scaled_u = np.repeat(rng.uniform(-0.3, 0.3, (8, len(model.inputs))), 5, axis=0)
    none, u = np.zeros(0), system.inputs.unscale(scaled_u)
    rest = model.dynamics.steady_outputs(scaled_u[0], none)
    x, y = system.rest(rest, scaled_u[0], none), []
    for row in scaled_u:
        x = system.equations.step(x, row, none, 0, system.theta)
        y.append(system.equations.output(x, none, system.theta).full().ravel())
    y = system.outputs.unscale(np.array(y))

    adaptable = model.dynamics.adaptable()
    direction = rng.normal(size=adaptable.views(adaptable.system.theta)[0].shape)
    _, gradients = innovations_and_gradients(model.dynamics, u, y, 0)
    up, _ = innovations_and_gradients(model.dynamics, u, y, 1e-7 * direction)
    down, _ = innovations_and_gradients(model.dynamics, u, y, -1e-7 * direction)
    expected = (down - up) / 2e-7
    assert np.abs(expected).max() > 0.1
    np.testing.assert_allclose(gradients @ direction.ravel(), expected, rtol=1e-4, atol=1e-5)


class OneOutput(Buffers):
    weights, psi, innovation = state(3), state(3), state()


def test_the_recursion_gives_the_batch_least_squares_weights():
    rng, own = np.random.default_rng(0), OneOutput()
    x = rng.normal(size=(60, 3))
    y, variance = x @ [0.02, -0.01, 0.03] + rng.normal(0, 0.01, 60), 0.02**2
    learner = learner_buffers(own.weights[None], np.eye(3)[None], np.ones(1))
    body = [Assign(learning=1, innovation_variance=variance), *correct(Covariance(1, 3, 3, False))]
    body.append(Unused("weight_variance", "change"))
    update, weights = Procedures([own, *learner], update=body)["update"], own.weights
    for row, target in zip(x, y, strict=True):
        own.psi[:], own.innovation.value = row, target - row @ weights
        update.run()
    ridge = variance / (FIRST_SHARE * PLANT_CHANGE**2)
    np.testing.assert_allclose(weights, np.linalg.solve(x.T @ x + ridge * np.eye(3), x.T @ y))
