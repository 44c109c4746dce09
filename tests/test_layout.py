import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
LAYERS = [
    *("core", "codegen", "reporting", "data", "networks", "estimation", "models"),
    *("identification", "simulation", "workbench", "plants", "controllers", "scenarios", "cli"),
]


@pytest.fixture(scope="module")
def imports():
    """Each module's own, with those inside functions and those for types alone."""
    paths = {}
    for folder in ("mpcrbf", "plants", "controllers", "scenarios"):
        for path in (ROOT / folder).rglob("[!_]*.py"):
            parts = path.relative_to(ROOT).with_suffix("").parts
            paths[parts[folder == "mpcrbf" :]] = path
    result = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                named = tuple(node.module.split(".")) if node.module else ()
                if node.level or named[0] == "mpcrbf":
                    base = module[: -node.level] + named if node.level else named[1:]
                    result[module] |= {base, *((*base, a.name) for a in node.names)} & set(paths)
    assert sum(map(len, result.values())) > 2 * len(paths)
    return result


def test_imports_point_up_the_layers_only(imports):
    for module, imported in imports.items():
        for other in imported:
            assert LAYERS.index(other[0]) <= LAYERS.index(module[0]), (module, other)


def test_no_files_import_each_other_in_a_circle(imports):
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def test_importing_the_package_and_its_command_line_loads_nothing_heavy():
    code = "import sys, mpcrbf.cli; print({'numpy', 'casadi', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
