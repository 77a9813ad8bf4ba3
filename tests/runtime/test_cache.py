"""The kernel cache, on a small package of kernels. Importing that afresh stands for a new process."""

import importlib
import os
import sys
from pathlib import Path

import numba
import pytest

from kaiten.runtime import cache
from tests.helpers import ROOT, run_python

KERNELS = """
from kaiten.runtime.jit import kernel
from . import numbers
from .helpers import shift

def scaling(factor):
    def scale(x):
        return shift(x * factor) + numbers.HUNDREDS
    return kernel(scale)
"""
HELPERS = """
from kaiten.runtime.jit import helper

@helper
def shift(x):
    return x + 10
"""


@pytest.fixture
def package(tmp_path, monkeypatch):
    folder = tmp_path / "toy"
    folder.mkdir()
    for name, text in dict(__init__="", kernels=KERNELS, helpers=HELPERS, numbers="HUNDREDS = 100").items():
        (folder / f"{name}.py").write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    return folder


def start():
    for name in [name for name in sys.modules if name.split(".")[0] == "toy"]:
        del sys.modules[name]
    return importlib.import_module("toy.kernels")


def run(factor, module=None):
    """The kernel's result, and whether it came from disk."""
    kernel = (module or start()).scaling(factor)
    return kernel(1), bool(kernel.stats.cache_hits)


def entries(package):
    return sorted(package.rglob("*.nbc"))


def edit(path, old, new):
    before = path.stat()
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_closures_have_entries_of_their_own(package):
    assert [run(2), run(3), run(2), run(3)] == [(112, False), (113, False), (112, True), (113, True)]


def test_swapped_entries_are_not_run(package):
    run(2), run(3)
    first, second = entries(package)
    contents = first.read_bytes()
    first.write_bytes(second.read_bytes())
    second.write_bytes(contents)
    assert [run(2), run(3), run(2)] == [(112, False), (113, False), (112, True)]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]]
)
def test_a_damaged_entry_is_replaced(package, damage):
    run(2)
    (entry,) = entries(package)
    entry.write_bytes(damage(entry.read_bytes()))
    assert [run(2), run(2)] == [(112, False), (112, True)]


@pytest.mark.parametrize(
    "name, old, new, expected",
    [("kernels", "x * factor", "x - factor", 109), ("helpers", "10", "20", 122), ("numbers", "100", "200", 212)],
)
def test_an_upgrade_that_keeps_size_and_time_replaces_the_entry(package, name, old, new, expected):
    run(2)
    edit(package / f"{name}.py", old, new)
    assert [run(2), run(2)] == [(expected, False), (expected, True)]
    assert len(entries(package)) == 1


def test_a_process_from_before_an_upgrade_leaves_nothing_for_those_after(package):
    module = start()
    edit(package / "helpers.py", "10", "20")
    assert [run(2, module), run(2)] == [(112, False), (122, False)]


def test_a_failed_write_after_an_upgrade_costs_a_compile(package, monkeypatch):
    def refuse(*_, **__):
        raise OSError("the disk is read-only")

    run(2)
    edit(package / "helpers.py", "10", "20")
    monkeypatch.setattr(Path, "unlink", refuse)
    assert [run(2), run(2)] == [(122, False), (122, False)]


@pytest.mark.parametrize(
    "owner, name, value",
    [(numba, "__version__", "0.1"), (numba.core.codegen.JITCPUCodegen, "magic_tuple", lambda _: "another CPU")],
)
def test_another_numba_or_cpu_compiles_afresh(package, monkeypatch, owner, name, value):
    run(2)
    monkeypatch.setattr(owner, name, value)
    assert [run(2), run(2)] == [(112, False), (112, True)]


def test_the_oldest_entries_make_way(package, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 2)
    for factor in range(4):
        run(factor)
    assert len(entries(package)) == 2
    assert run(3) == (113, True)


def test_kaitens_own_kernels_have_the_same_keys_in_every_process():
    paths = [path for part in ("kaiten", "functions", "optimizers") for path in (ROOT / part).rglob("*.py")]
    users = [path.relative_to(ROOT).with_suffix("") for path in paths if "jit import" in path.read_text("utf-8")]
    names = ["kaiten." + ".".join(path.parts).removeprefix("kaiten.") for path in users]
    code = f"""
        import importlib
        from kaiten.runtime import cache
        for name in {names}:
            print(name, cache._sources(importlib.import_module(name).__name__).hex())
    """
    keys = run_python(code, PYTHONHASHSEED="1")
    assert "convolution.kernels" in keys
    assert run_python(code, PYTHONHASHSEED="2") == keys
