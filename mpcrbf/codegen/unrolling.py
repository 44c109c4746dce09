"""Joining a few stages of an `Along` into one call, which the interpreter runs faster.

Each call loads all of its arguments, and in a small stage that is a third of the work.
"""

import functools

import casadi as ca

from .operations import Call, Span

STAGES_AT_ONCE = 24
SMALL_STAGE = 4000
"""In operations. A larger one gains little, and takes long to copy."""


def unrolled(call: Call) -> list[Call]:
    """Calls that give the very same numbers."""
    length = len(call.stages)
    backward = call.stages.step < 0
    width = min(length, STAGES_AT_ONCE)
    if width < 2 or call.may_fail or call.function.n_instructions() > SMALL_STAGE:
        return [call]

    def widened(spans: tuple[Span, ...]) -> tuple[Span, ...]:
        return tuple(
            span._replace(size=span.size * width, stride=span.stride * width)
            if span.stride
            else span
            for span in spans
        )

    varying = tuple(span.stride > 0 for span in call.arguments)
    blocks = call._replace(
        function=_joined(call.function, width, varying, call.carry is not None, backward),
        arguments=widened(call.arguments),
        results=widened(call.results),
        stages=range(length // width)[:: call.stages.step],
    )
    rest = call._replace(stages=range(length - length % width, length)[:: call.stages.step])
    return [rest, blocks] if backward else [blocks, rest]


@functools.lru_cache(maxsize=256)
def _joined(
    stage: ca.Function, width: int, varying: tuple[bool, ...], carries: bool, backward: bool
) -> ca.Function:
    given = [
        ca.SX.sym("columns", stage.numel_in(i), width) if varies else stage.sx_in(i)
        for i, varies in enumerate(varying)
    ]
    order, start, found = -1 if backward else 1, given[:carries], []
    for k in range(width)[::order]:
        arguments = [a[:, k] if varies else a for a, varies in zip(given, varying, strict=True)]
        results = stage.call([*start, *arguments[carries:]])
        # copysign(x, x) is x. It stops CasADi simplifying across stages, which rounds otherwise.
        start = [ca.copysign(each, each) for each in results[:carries]]
        found.append(results[carries:])
    tables = [ca.horzcat(*columns) for columns in zip(*found[::order], strict=True)]
    return ca.Function("stages", given, [*start, *tables])
