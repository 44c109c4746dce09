"""How the filter's predictions depend on a model's linear weights w.

Psi is how the filter's estimate z depends on w, and psi how its prediction does. Both are taken
through the filter itself, so noisy windows do not bias the weights as they do in plain recursive
least squares:

    Psi <- F Psi + df/dw,     psi = C Psi,     Psi <- Psi - K psi

F, C and K are the filter's transition, observation and gain.
"""

import functools

import casadi as ca

from ..codegen.expressions import function
from ..codegen.statements import Body
from ..core.system import Equations
from ..core.types import Expr
from .filter import FilterStep
from .news import LOAD_MEMORY, News


@functools.lru_cache(maxsize=64)
def filter_and_sensitivity(equations: Equations, newest_outputs: tuple[int, ...]) -> Body:
    """The filter's update, with all that learning needs of it; and then that of Psi."""
    assert equations.regressors is not None
    step = FilterStep(equations)
    noise, estimate, slope = step.noise, step.estimate, step.expected.slope
    window, features, inside = equations.regressors(
        step.before.x, step.u, step.d, step.before.b, step.theta
    )
    packing = News.packing(equations.outputs)
    dead_time = ca.SX.sym("dead_time")
    packed, news = packing.symbols()
    arguments = step.arguments | {"news": packed, "dead_time": dead_time}

    def scaled(name: str, like: str) -> Expr:
        centre, spread = ca.horzsplit(arguments[f"{like}_scaling"])
        arguments[name] = ca.SX.sym(name, centre.numel())
        return (arguments[name] - centre) / spread

    pushes = ca.vertcat(step.u - scaled("u_sent", "u"), scaled("d", "d") - step.d)
    news = news.after(scaled("setpoint", "y"), pushes, dead_time)
    news = news.with_innovation(step.innovation, step.gate.fresh, noise)
    # Outside the data, lasting errors are far more likely to be the model's own than a load's.
    load_variance = inside * news.load_variance(noise)
    results = step.results | {
        "transition": estimate.transition,
        "observation": slope,
        "filter_gain": estimate.covariance @ slope.T @ ca.diag(step.gate.accepted / noise.sensor),
        "window": window,
        "features": features,
        "inside_data": inside,
        "believed_novelty": estimate.novelty * (step.results["rejected_steps"] == 0),
        "informative": step.gate.fresh * news.stands_out_from(load_variance),
        "news": packing.pack(**vars(news)),
        "innovation": step.innovation,
        "innovation_variance": step.variance + LOAD_MEMORY * load_variance,
    }
    shared = dict(zip(results, ca.cse(list(results.values())), strict=True))
    matrices = {name: results[name] for name in ("transition", "observation", "filter_gain")}
    return function("filter", arguments, shared), _sensitivity(matrices, features, newest_outputs)


def _sensitivity(matrices: dict[str, Expr], features: Expr, newest: tuple[int, ...]) -> ca.Function:
    """The recursion at the top of this file, transposed. The matrices give their sparsity."""
    given = {name: ca.MX.sym(name, *matrix.shape) for name, matrix in matrices.items()}
    f, c, k = (ca.project(given[name], matrix.sparsity()) for name, matrix in matrices.items())
    given["features"] = ca.MX.sym("features", *features.shape)
    given["sensitivity"] = ca.MX.sym("sensitivity", features.numel(), f.size1())
    own = [slice(i * features.size1(), (i + 1) * features.size1()) for i in range(len(newest))]
    sensitivity = ca.densify(given["sensitivity"] @ f.T)
    for output, row in enumerate(newest):
        sensitivity[own[output], row] += given["features"][:, output]
    gradient = sensitivity @ c.T
    psi = ca.horzcat(*(gradient[weights, output] for output, weights in enumerate(own)))
    for output, column in enumerate(ca.horzsplit(gradient)):
        sensitivity = ca.mac(column, -k[:, output].T, sensitivity)
    results = {"sensitivity": sensitivity, "gradient": gradient, "psi": psi}
    return function("sensitivity", given, results)
