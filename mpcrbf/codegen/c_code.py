"""A program's operations as C's own `if` and `for`, with calls of the rules and copies.

It has no heap and no static that changes, so any number of instances can run side by side.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from .c_rules import lines_of_code, rule_code
from .c_text import number
from .operations import Action, Block, Branch, Call, Copy, Span, nodes_in
from .program import Program
from .variables import Variable

LINES_PER_FILE = 4000
"""Enough that starting a compiler is a small part of its work."""


class CCode:
    """Each procedure becomes `static void PREFIX_run_NAME(MEMORY c)`, which calls a function for
    each action. `address` gives the expression, in terms of `c`, where a variable's numbers start.
    """

    def __init__(
        self, program: Program, prefix: str, memory: str, address: Callable[[Variable], str]
    ) -> None:
        self._program, self._prefix, self._memory, self._address = program, prefix, memory, address
        nodes = (node for block in program.blocks.values() for node in nodes_in(block))
        actions = dict.fromkeys(node for node in nodes if isinstance(node, Action))
        self._actions = {
            action: f"{prefix}_action{i}_{_plain(action.name)}" for i, action in enumerate(actions)
        }
        rules = dict.fromkeys(call.function for action in actions for call in action.calls)
        self._rules = {rule: f"{prefix}_rule{i}_{rule.name()}" for i, rule in enumerate(rules)}

    def one_file(self) -> str:
        return self._definitions(list(self._actions), "static void") + self._procedures()

    def several_files(self) -> list[str]:
        """To be compiled side by side, the largest first. The last one has the procedures."""
        sizes = {
            action: sum(lines_of_code(call.function) for call in action.calls)
            for action in self._actions
        }
        groups: list[list[Action]] = [[]]
        for action in sorted(sizes, key=lambda action: -sizes[action]):
            if sum(sizes[each] for each in groups[-1]) > LINES_PER_FILE:
                groups.append([])
            groups[-1].append(action)
        files = [self._definitions(group, "void", f"_{i}") for i, group in enumerate(groups)]
        prototypes = "".join(f"void {name}({self._memory}c);\n" for name in self._actions.values())
        return [*files[:-1], files[-1] + prototypes + self._procedures()]

    def _definitions(self, actions: Sequence[Action], kind: str, suffix: str = "") -> str:
        rules = {call.function: self._rules[call.function] for a in actions for call in a.calls}
        functions = (self._function(f"{kind} {self._actions[a]}", self._action(a)) for a in actions)
        code = rule_code(rules, f"{self._prefix}_casadi{suffix}")
        return "".join(["#include <string.h>\n\n", code, *functions])

    def _procedures(self) -> str:
        return "".join(
            self._function(f"static void {self._prefix}_run_{name}", self._block(block))
            for name, block in self._program.blocks.items()
        )

    def _function(self, head: str, body: Iterable[str]) -> str:
        return "\n".join(["", *_braced(f"{head}({self._memory}c)", body), ""])

    def _block(self, block: Block, depth: int = 0) -> Iterator[str]:
        for node in block:
            if isinstance(node, Action):
                yield f"{self._actions[node]}(c);"
                continue
            holds = f"/* {_plain(node.flag.name)} */ *({self._address(node.flag)}) > 0"
            if isinstance(node, Branch):
                yield from _braced(f"if ({holds})", self._block(node.then, depth))
                if node.otherwise:
                    yield from _braced("else", self._block(node.otherwise, depth))
            else:
                n = f"pass{depth}"
                head = f"for (int {n} = 0; {n} < {node.most} && {holds}; {n}++)"
                yield from _braced(head, self._block(node.body, depth + 1))

    def _action(self, action: Action) -> Iterator[str]:
        for operation in action.operations:
            if isinstance(operation, Call):
                k = operation.stages
                head = f"for (int k = {k.start}; k != {k.stop}; k += {k.step})"
                yield from _braced(head, self._call(operation))
            else:
                yield self._copy(operation)

    def _call(self, call: Call) -> Iterator[str]:
        """The arrays are longer than the lists where a rule has calls of its own to make."""
        rule = call.function
        yield f"const double *arg[{rule.sz_arg() or 1}] = {{{self._pointers(call.arguments)}}};"
        yield f"double *res[{rule.sz_res() or 1}] = {{{self._pointers(call.results)}}};"
        yield f"int iw[{rule.sz_iw() or 1}];"
        run = f"{self._rules[rule]}(arg, res, iw, {self._pointer(call.work)}, 0)"
        if call.may_fail:
            spoil = (self._copy(Copy(span, math.nan)) for span in call.results if span.size)
            yield from _braced(f"if ({run})", spoil)
        else:
            yield f"{run};"
        if call.carry:
            yield self._copy(call.carry)

    def _copy(self, copy: Copy) -> str:
        target, size = self._pointer(copy.target), copy.target.size
        if isinstance(copy.source, Span):
            return f"memcpy({target}, {self._pointer(copy.source)}, {size} * sizeof(double));"
        if size == 1:
            return f"*({target}) = {number(copy.source)};"
        return f"for (int i = 0; i < {size}; i++) ({target})[i] = {number(copy.source)};"

    def _pointers(self, spans: Sequence[Span]) -> str:
        return ", ".join(map(self._pointer, spans)) or "0"

    def _pointer(self, span: Span) -> str:
        if not span.size:
            return "0"
        start = f" + {span.start}" if span.start else ""
        stride = f" + {span.stride} * k" if span.stride else ""
        return self._address(span.variable) + start + stride


def _braced(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"  {line}" for line in body), "}"]


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_")
