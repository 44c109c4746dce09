import ast
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
LAYERS = ["core", "data", "networks", "dynamics", "simulation", "workbench"]


def test_imports_point_up_the_layers_only():
    for rank, layer in enumerate(LAYERS):
        for path in (ROOT / "mpcrbf" / layer).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
                if isinstance(node, ast.ImportFrom) and node.module:
                    assert not node.module.startswith("mpcrbf"), path
                    if node.level == 2:
                        assert node.module.split(".")[0] in LAYERS[:rank], (path, node.module)


def test_importing_the_package_and_its_command_line_loads_nothing_heavy():
    code = "import sys, mpcrbf.cli; print({'numpy', 'casadi', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
