"""The shape of the project: which way imports point, and what an installed copy holds."""

import ast
import doctest
import importlib
import importlib.util
import pkgutil
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest

import kaiten as kt
from tests.helpers import ROOT

MODULES = [module.name for module in pkgutil.walk_packages(kt.__path__, "kaiten.")]
MODULES += [f"kaiten.{folder}" for folder in ("functions", "optimizers")]
MODULES += [m.name for p in (kt.functions, kt.optimizers) for m in pkgutil.walk_packages(p.__path__, f"{p.__name__}.")]
MODULES = sorted(set(MODULES))

# A part may import only from itself and from the rows above it.
LAYERS = [
    {"interrupts", "released_paths"},
    {"runtime", "trees", "markup", "extras"},
    {"core"},
    {"functions", "transforms", "recomputation"},
    {"nn", "optimizers", "checking"},
    {"program", "plot", "distributed"},
    {"data"},
    {"formats", "notebook"},
    {"training"},
    {"demo"},
    {"cli"},
    {"__main__"},
]
LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts}


@pytest.mark.parametrize("name", MODULES)
def test_imports_point_one_way(name):
    spec, part = importlib.util.find_spec(name), name.split(".")[1]
    with open(spec.origin, encoding="utf-8") as file:
        statements = [node for node in ast.walk(ast.parse(file.read())) if isinstance(node, ast.ImportFrom)]
    for node in statements:
        base = importlib.util.resolve_name("." * node.level + (node.module or ""), spec.parent)
        for package, other, *_ in (f"{base}.{alias.name}".split(".") for alias in node.names):
            if package == "kaiten" and other not in (part, "__version__"):
                assert LEVELS[other] < LEVELS[part], f"{name} imports {other}"


def test_docstring_examples():
    names = dict(np=np, kt=kt, F=kt.functions, nn=kt.nn, optimizers=kt.optimizers)
    results = [doctest.testmod(importlib.import_module(name), extraglobs=names) for name in MODULES]
    assert sum(result.attempted for result in results) > 40
    assert sum(result.failed for result in results) == 0


@pytest.mark.parametrize("folder", ["functions", "optimizers"])
def test_the_two_folders_have_one_name_each(folder):
    with pytest.raises(ImportError, match=f"kaiten.{folder}"):
        importlib.import_module(folder)


def test_a_wheel_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "build", "*.egg-info", "*venv*"))
    build = "import setuptools.build_meta as backend; backend.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"kaiten", "kaiten_autograd"}
        assert not [name for name in wheel.namelist() if name.endswith(".pyi")]
        wheel.extractall(site)
    use = "import kaiten as kt; print(kt.functions.__file__, len(kt.data.digits()[1][0]))"
    output = subprocess.run([sys.executable, "-c", use], cwd=site, check=True, capture_output=True, text=True).stdout
    assert output.split() == [str(site / "kaiten/functions/__init__.py"), "360"]
