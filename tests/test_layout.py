"""The shape of the project: which way imports point, and what an installed copy holds."""

import ast
import doctest
import graphlib
import importlib
import importlib.util
import pkgutil
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import kaiten as kt

MODULES = [module.name for module in pkgutil.walk_packages(kt.__path__, "kaiten.")]
MODULES += [f"kaiten.{folder}" for folder in ("functions", "optimizers")]
MODULES += [m.name for p in (kt.functions, kt.optimizers) for m in pkgutil.walk_packages(p.__path__, f"{p.__name__}.")]
MODULES = sorted(set(MODULES))

# A part may import only from itself and from the rows above it. docs/contributing.md shows the same.
LAYERS = [
    {"support"},
    {"core"},
    {"guards", "runtime"},
    {"transforms"},
    {"functions"},
    {"numpy", "scipy", "random"},
    {"nn", "distributions"},
    {"optimizers"},
    {"program", "plot", "distributed"},
    {"compiler", "data"},
    {"formats", "notebook"},
    {"training", "vision"},
    {"cli", "torch"},
    {"__main__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}
CORE = [name for name in MODULES if name.startswith("kaiten.core.")]
OUTSIDE = [name for name in MODULES if not name.startswith("kaiten.core")]


def source(name):
    return Path(importlib.util.find_spec(name).origin).read_text("utf-8")


def imports(name, at_run_time=False):
    """The full name of each thing that a module imports with `from`."""
    tree, package = ast.parse(source(name)), importlib.util.find_spec(name).parent
    if at_run_time:
        tree.body = [node for node in tree.body if ast.unparse(getattr(node, "test", tree.body[0])) != "TYPE_CHECKING"]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("name", MODULES)
def test_imports_point_one_way(name):
    part = name.split(".")[1]
    for package, other, *_ in (imported.split(".") for imported in imports(name)):
        if package == "kaiten" and other not in (part, "__version__"):
            assert LEVELS[other] < LEVELS[part], f"{name} imports {other}"


def test_the_core_has_no_import_cycle():
    needs = {name: {".".join(full.split(".")[:3]) for full in imports(name, at_run_time=True)} for name in CORE}
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert [name for name in order if name[12:] in ("tape", "array", "function")] == [
        f"kaiten.core.{name}" for name in ("tape", "array", "function")
    ]


@pytest.mark.parametrize("name", CORE)
def test_the_core_knows_nothing_of_the_features_on_it(name):
    allowed = ("kaiten.core.", *(f"kaiten.support.{module}." for module in ("interrupts", "types")), "numpy.")
    assert [
        x for x in imports(name) if not x.startswith(allowed) and x.split(".")[0] not in sys.stdlib_module_names
    ] == []
    assert not re.findall(r"(?i)numba|torch|onnx|compil|tracer|notebook", source(name))


def test_three_files_hold_recording_and_backward():
    assert sum(len(source(f"kaiten.core.{name}").splitlines()) for name in ("array", "function", "tape")) < 520


@pytest.mark.parametrize("name", OUTSIDE)
def test_other_packages_use_only_what_the_core_declares(name):
    tree, used = ast.parse(source(name)), [full for full in imports(name) if full.startswith("kaiten.core.")]
    attributes = [node for node in ast.walk(tree) if isinstance(node, ast.Attribute)]
    for module in [full for full in used if full in CORE]:
        used += [f"{module}.{node.attr}" for node in attributes if ast.unparse(node.value) == module.split(".")[-1]]
    for module, _, member in (full.rpartition(".") for full in used if full not in CORE):
        assert member in importlib.import_module(module).__all__, f"{name} uses {module}.{member}"

    classes = [x for module in CORE for x in vars(importlib.import_module(module)).values() if isinstance(x, type)]
    private = {key for cls in classes if cls.__module__ in CORE for key in vars(cls) if re.match("_[a-z].*[^_]$", key)}
    is_an_array = any(ast.unparse(b) == "NdArray" for node in ast.walk(tree) for b in getattr(node, "bases", ()))
    touched = [node.attr for node in attributes if is_an_array or ast.unparse(node.value) != "self"]
    touched += [node.value for node in ast.walk(tree) if isinstance(node, ast.Constant)]
    assert private.isdisjoint(touched), private.intersection(touched)


@pytest.mark.parametrize("name", [name for name in MODULES if name.startswith("kaiten.functions.")])
def test_only_the_back_end_chooses_kernels(name):
    if name.rpartition(".")[2] not in ("tuned", "kernels", "plans"):
        assert not re.findall(r"wants_kernel|(?i:numba)|import (?:tuned|kernels)|\.tuned", source(name))


def test_docstring_examples():
    names = dict(np=np, kt=kt, F=kt.functions, nn=kt.nn, optimizers=kt.optimizers)
    own = [name for name in MODULES if not name.startswith(("kaiten.scipy.", "kaiten.numpy"))]  # else others' examples
    results = [doctest.testmod(importlib.import_module(name), extraglobs=names) for name in own]
    assert sum(result.attempted for result in results) > 40
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("folder", ["functions", "optimizers"])
def test_the_two_folders_have_one_name_each(folder):
    with pytest.raises(ImportError, match=f"kaiten.{folder}"):
        importlib.import_module(folder)


def test_a_wheel_works_outside_the_checkout(built_wheel, tmp_path):
    site = tmp_path / "site"
    with zipfile.ZipFile(built_wheel) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"kaiten", "kaiten_autograd"}
        assert not [name for name in wheel.namelist() if name.endswith(".pyi")]
        wheel.extractall(site)
    use = "import kaiten as kt; print(kt.functions.__file__, len(kt.data.digits()[1][0]))"
    output = subprocess.run([sys.executable, "-c", use], cwd=site, check=True, capture_output=True, text=True).stdout
    assert output.split() == [str(site / "kaiten/functions/__init__.py"), "360"]
