"""What `setup.cfg` claims."""

import configparser

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from tests.helpers import ROOT, run_python

SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg", "utf-8")
EXTRAS = SETUP["options.extras_require"]


def versions(text):
    requirements = [Requirement(line) for line in text.splitlines() if line and not line.startswith("#")]
    applying = [r for r in requirements if not r.marker or r.marker.evaluate(dict(sys_platform="linux"))]
    return {r.name: [Version(s.version) for s in r.specifier] for r in applying}


def test_the_oldest_versions_that_are_tried_are_those_claimed():
    assert versions((ROOT / ".ci/oldest.txt").read_text("utf-8")) == versions(SETUP["options"]["install_requires"])


@pytest.mark.parametrize("machine, allowed", [("x86_64", False), ("arm64", True)])
def test_intel_macs_are_kept_to_a_numba_that_has_wheels_for_them(machine, allowed):
    mac = dict(sys_platform="darwin", platform_machine=machine, python_version="3.13")
    requirements = map(Requirement, SETUP["options"]["install_requires"].strip().splitlines())
    limits = [r.specifier for r in requirements if r.name == "numba" and (not r.marker or r.marker.evaluate(mac))]
    assert all("0.62.1" in limit for limit in limits)
    assert all("0.63.0" in limit for limit in limits) == allowed


@pytest.mark.parametrize("extra, library", [("caffe", "google.protobuf"), ("onnx", "onnx")])
def test_a_format_names_its_missing_extra(extra, library):
    code = f"""
        import sys
        sys.modules[{library!r}] = None
        import kaiten as kt
        try:
            kt.formats.{extra}
        except ModuleNotFoundError as error:
            print(error)
    """
    assert extra in EXTRAS
    assert f'pip install ".[{extra}]"' in run_python(code)
