import collections
import hashlib
import math
import shutil

import matplotlib
import pytest

import kaiten as kt
from docs.build_course import build_wheel
from kaiten.runtime import backend, threads
from tests.helpers import ROOT

matplotlib.use("Agg")

# What `pytest --quick` runs. These need no library beyond kaiten's own and pytest, and compile few kernels.
QUICK = [
    "core/test_array.py",
    "core/test_backward.py",
    "core/test_debugging.py",
    "core/test_function.py",
    "core/test_mode.py",
    "core/test_saved.py",
    "core/test_writes.py",
    "formats/test_checkpoint.py",
    "functions/test_classic_vectors.py",
    "nn/test_module.py",
    "test_packaging.py",
    "transforms/test_checking.py",
    "transforms/test_derivatives.py",
    "transforms/test_forward.py",
]


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only a quick set of tests, which needs no extras")
    parser.addoption("--sample", action="store_true", help="run about √n of each test's n cases, and no slow test")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("quick") and collection_path.is_file():
        return collection_path not in [ROOT / "tests" / name for name in QUICK] or None
    return None


def pytest_collection_modifyitems(config, items):
    if not config.getoption("sample"):
        return
    cases, chosen = collections.defaultdict(list), set()
    for item in items:
        if not item.get_closest_marker("slow"):
            cases[item.nodeid.partition("[")[0]].append(item)
    for each in cases.values():  # by a hash that has the test's name in it, so that the tests of one table differ
        each.sort(key=lambda item: hashlib.sha256(item.nodeid.encode()).digest())
        chosen.update(each[: math.isqrt(len(each)) + 1])
    config.hook.pytest_deselected(items=[item for item in items if item not in chosen])
    items[:] = [item for item in items if item in chosen]


def pytest_configure(config):
    if config.getoption("quick"):
        return
    try:
        from hypothesis import HealthCheck, settings
    except ModuleNotFoundError:
        raise pytest.UsageError('the whole suite needs `pip install -e ".[test]"`; `pytest --quick` does not') from None

    # Seeded, and with no deadline, since an example may have to wait for a compile.
    settings.register_profile(
        "kaiten", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
    )
    settings.load_profile("kaiten")


@pytest.fixture(autouse=True)
def _seeded():
    kt.seed(0)


@pytest.fixture
def kernels(monkeypatch):
    """Sends even the smallest work to the Numba kernels, on three threads."""
    monkeypatch.setattr(backend, "SMALLEST_KERNEL_COST", 0)
    monkeypatch.setattr(threads, "SMALLEST_PART", 1e-3)
    monkeypatch.setattr(threads.setting, "threads", 3)


@pytest.fixture(params=["reference", "kernels"])
def either_path(request):
    """Runs a test on the NumPy references, and again on the kernels."""
    if request.param == "kernels":
        request.getfixturevalue("kernels")


@pytest.fixture(scope="session")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def page():
    """A tab of headless Chromium."""
    if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    quiet = [f"--disable-{feature}" for feature in ("gpu", "quic", "background-networking", "component-update", "sync")]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=browser, args=["--no-first-run", *quiet]).new_page()


@pytest.fixture(scope="session")
def built_wheel(tmp_path_factory):
    return build_wheel(tmp_path_factory.mktemp("wheel"))
