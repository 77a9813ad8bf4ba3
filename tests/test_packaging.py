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
    return {r.name: [Version(s.version) for s in r.specifier] for r in requirements}


def test_the_oldest_versions_that_are_tried_are_those_claimed():
    assert versions((ROOT / ".ci/oldest.txt").read_text("utf-8")) == versions(SETUP["options"]["install_requires"])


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
