"""Imports follow the layer order, and compiled modules implement their stubs."""

import ast
import importlib
import re
from pathlib import Path

import numpy as np
import pytest

import ovx
from ovx._kernels.dispatch import get_kernel_module, get_solver_module
from tests.helpers import FLOAT_DTYPES

ROOT = Path(ovx.__file__).parent
# A layer may import only from itself and from earlier entries of `LAYERS`.
LAYERS = """_core _kernels _utils _inputs _labels _text _runtime _ir _predictor
    _importers _training _estimators _api _migrations _legacy_imports""".split()
FORBIDDEN_IMPORTS = {"_training": {"_importers"}}


def iter_imports(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_in_each_layer_reference_no_higher_layer():
    for path in ROOT.rglob("*.py"):
        layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
        if layer == "__init__" or not layer.startswith("_"):
            continue
        allowed_layers = {*LAYERS[: LAYERS.index(layer) + 1], "__version__"}
        imported_names = {
            n.split(".")[1] for n in iter_imports(path) if n.startswith("ovx.")
        }
        assert imported_names <= allowed_layers - FORBIDDEN_IMPORTS.get(layer, set()), (
            path
        )


def get_public_declarations(body):
    """Return the public declarations in the `body` of a stub module or class."""
    nodes = {}
    for node in body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            nodes[node.name] = node
        elif isinstance(node, ast.AnnAssign):
            nodes[node.target.id] = node
    return {name: node for name, node in nodes.items() if not name.startswith("_")}


def parse_stub(relative_path):
    source = (ROOT / relative_path).read_text("utf-8")
    return get_public_declarations(ast.parse(source).body)


def assert_implements(implementation, declarations):
    for name, node in declarations.items():
        value = getattr(implementation, name)
        if isinstance(node, ast.ClassDef):
            assert_implements(value, get_public_declarations(node.body))
        if isinstance(value, type) and not isinstance(node, ast.AnnAssign):
            # A class that is declared as a method returns its base class.
            bases = node.bases if isinstance(node, ast.ClassDef) else [node.returns]
            for base in bases:
                assert base.id in [parent.__name__ for parent in value.__mro__]


@pytest.mark.parametrize(
    "path",
    [
        "_core",
        "_kernels/core/strings",
        "_kernels/labels/_labels",
        "_kernels/text/_text",
    ],
)
def test_scalar_module_implements_stub(path):
    module = importlib.import_module(f"ovx.{path.replace('/', '.')}")
    assert_implements(module, parse_stub(f"{path}.pyi"))


@pytest.mark.parametrize("dtype", FLOAT_DTYPES)
@pytest.mark.parametrize(
    ("package", "module_class", "get_module"),
    [
        ("inference", "KernelModule", get_kernel_module),
        ("solver", "SolverModule", get_solver_module),
    ],
)
def test_simd_module_implements_stub(
    instruction_set, package, module_class, get_module, dtype
):
    path, dtype = f"_kernels/{package}/__init__.pyi", np.dtype(dtype)
    lines = (ROOT / path).read_text("utf-8").splitlines()
    classes = parse_stub(path)
    classes.pop("CsrLike", None)  # a protocol
    members = get_public_declarations(classes.pop(module_class).body)
    module, declarations = get_module(dtype), members | classes
    for name, node in members.items():
        # A stub comment restricts the subsequent members to one dtype.
        dtype_names = re.findall(
            r"# Only in the (\w+) modules", str(lines[: node.lineno])
        )
        if dtype_names and dtype_names[-1] != dtype.name:
            assert not hasattr(module, name)
            del declarations[name]
    assert_implements(module, declarations)


def test_core_stub_declares_all_imported_names():
    names = {name for path in ROOT.rglob("*.py") for name in iter_imports(path)}
    imported_names = {
        n.removeprefix("ovx._core.") for n in names if n.startswith("ovx._core.")
    }
    assert imported_names <= parse_stub("_core.pyi").keys()
