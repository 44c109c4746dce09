"""Running a program's operations in Python, with CasADi interpreting each rule."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..core.types import Array
from .kernel import Kernel
from .operations import Action, Block, Branch, Call, Copy, Loop, Span
from .program import Program
from .unrolling import unrolled
from .variables import Variable

Step = Callable[[], object]


class Event(NamedTuple):
    """A statement that has just run. The values are copies, with a row for each CasADi column."""

    part: str
    statement: str
    reads: dict[str, Array]
    writes: dict[str, Array]


Observer = Callable[[Event], object]


class Walker:
    """Each operation is bound to its memory once, when any procedure is first run. That is a reset
    as a rule, so no step waits for it, and a controller that is compiled already never does."""

    def __init__(
        self, program: Program, arrays: Mapping[str, Array], observer: Observer | None = None
    ) -> None:
        self._program, self._arrays, self._observer = program, arrays, observer
        self._locals = np.zeros(program.local_size)
        self._bound: dict[Action, list[Step]] = {}

    def run(self, procedure: str) -> None:
        for step in self._procedures[procedure]:
            step()

    @functools.cached_property
    def _procedures(self) -> dict[str, list[Step]]:
        return {name: self._steps(block) for name, block in self._program.blocks.items()}

    def _steps(self, block: Block) -> list[Step]:
        steps = []
        for node in block:
            if isinstance(node, Action):
                steps += self._action(node)
            else:
                steps.append(self._branch(node) if isinstance(node, Branch) else self._loop(node))
        return steps

    def _branch(self, branch: Branch) -> Step:
        flag = self._values(branch.flag).data
        then, otherwise = self._steps(branch.then), self._steps(branch.otherwise)

        def run() -> None:
            for step in then if flag[0] > 0 else otherwise:
                step()

        return run

    def _loop(self, loop: Loop) -> Step:
        flag = self._values(loop.flag).data
        body = self._steps(loop.body)

        def run() -> None:
            for _ in range(loop.most):
                if not flag[0] > 0:
                    break
                for step in body:
                    step()

        return run

    def _action(self, action: Action) -> list[Step]:
        if action not in self._bound:
            steps = []
            for each in action.operations:
                if isinstance(each, Call):
                    steps += [step for call in unrolled(each) for step in self._call(call)]
                else:
                    steps.append(self._copy(each))
            if self._observer:
                steps = [functools.partial(self._run_observed, action, steps, self._observer)]
            self._bound[action] = steps
        return self._bound[action]

    def _call(self, call: Call) -> list[Step]:
        steps: list[Step] = []
        carry = [self._copy(call.carry)] if call.carry else []
        may_fail = call.may_fail
        for stage in call.stages:
            arguments = [self._span(span, stage) for span in call.arguments]
            results = [self._span(span, stage) for span in call.results]
            kernel = Kernel(call.function, arguments, results)
            steps += [kernel.run_or_nan if may_fail else kernel.run, *carry]
        return steps

    def _copy(self, copy: Copy) -> Step:
        target = self._span(copy.target)
        if isinstance(copy.source, Span):
            source = self._span(copy.source)
        else:
            source = np.full(len(target), copy.source)
        # Memory views copy a few numbers several times faster than arrays do.
        return functools.partial(target.data.__setitem__, slice(None), source.data)

    def _run_observed(self, action: Action, steps: Sequence[Step], observer: Observer) -> None:
        reads = self._snapshot(action.reads)
        for step in steps:
            step()
        observer(Event(action.part, action.name, reads, self._snapshot(action.writes)))

    def _snapshot(self, variables: Mapping[str, Variable]) -> dict[str, Array]:
        return {
            name: self._values(variable).reshape(variable.shape[::-1]).squeeze().copy()
            for name, variable in variables.items()
        }

    def _span(self, span: Span, stage: int = 0) -> Array:
        start = span.start + stage * span.stride
        return self._values(span.variable)[start : start + span.size]

    def _values(self, variable: Variable) -> Array:
        if variable.role:
            return self._arrays[variable.name]
        at = self._program.offsets[variable]
        return self._locals[at : at + variable.size]
