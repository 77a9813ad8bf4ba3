"""How the tests run an example, and what some examples need."""

import os
import re
import runpy
import sys

import matplotlib.image
import matplotlib.pyplot as plt
import pytest

from kaiten.data import sources
from tests.helpers import ROOT

fashion = pytest.mark.skipif(not sources.FASHION_MNIST.system_folder.is_dir(), reason="needs Debian's Fashion-MNIST")
published = pytest.mark.skipif(
    not os.environ.get("KAITEN_TEST_DOWNLOADS"), reason="set KAITEN_TEST_DOWNLOADS=1 for 400 MB"
)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example, and gives a function that finds the number after some words in what it printed."""

    def run(name, *arguments, picture=None):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        plt.close("all")
        assert picture is None or matplotlib.image.imread(picture).std() > 0.05
        printed = capsys.readouterr().out
        return lambda words: float(re.findall(rf"{re.escape(words)}\D*?(\d+\.\d+)", printed)[-1])

    return run
