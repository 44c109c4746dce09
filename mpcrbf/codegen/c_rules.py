"""Rules as C functions, from CasADi's generator."""

import re
from collections.abc import Mapping

import casadi as ca

from .c_text import CONSTANT_NAN

PREAMBLE = f"""\
#ifdef __GNUC__
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#if __GNUC__ >= 12 /* CasADi leaves addresses of its locals behind, and never reads them again. */
#pragma GCC diagnostic ignored "-Wdangling-pointer"
#endif
#endif
#define CASADI_SYMBOL_EXPORT static
{CONSTANT_NAN}
"""
OPTIONS = {"casadi_int": "int", "static_aux": True, "inline_aux": True}
TEST_FOR_NULL = re.compile(r"arg\[\d+\]\? (arg\[\d+\]\[\d+\]) : 0|if \(res\[\d+\]!=0\) ")
"""CasADi puts one around each number that a scalar function reads or writes. We pass no null
pointer, and without the tests it compiles a third sooner. If this ever misses, that is all."""
LINES_PER_MATRIX_OPERATION = 10


def rule_code(rules: Mapping[ca.Function, str], prefix: str) -> str:
    """A static `int NAME(arg, res, iw, w, 0)` for each. Any other symbol starts with `prefix`."""
    generator = ca.CodeGenerator(prefix, OPTIONS)
    for rule, name in rules.items():
        generator.add(_renamed(rule, name))
    scalar = "|".join(name for rule, name in rules.items() if rule.is_a("SXFunction"))
    definition = re.compile(rf"^/\* (?:{scalar}):.*?^}}", re.MULTILINE | re.DOTALL)
    code = definition.sub(lambda found: TEST_FOR_NULL.sub(r"\1", found[0]), generator.dump())
    return PREAMBLE + code


def lines_of_code(rule: ca.Function) -> int:
    """Roughly, with the functions that it calls."""
    weights = {"SXFunction": 1, "MXFunction": LINES_PER_MATRIX_OPERATION}
    return sum(
        weights[each.class_name()] * each.n_instructions()
        for each in (rule, *rule.find_functions())
        if each.class_name() in weights
    )


def _renamed(rule: ca.Function, name: str) -> ca.Function:
    """Two rules may have one name, and in C no argument may be named as a result is."""
    arguments = rule.sx_in() if rule.is_a("SXFunction") else rule.mx_in()
    written_out = rule.is_a("MXFunction")
    return ca.Function(name, arguments, rule.call(arguments, written_out))
