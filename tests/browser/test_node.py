"""A built wheel under real Pyodide, which has no Numba, threads or processes, and whose default integer has 32 bits."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.browser import distribution
from tests.helpers import ROOT

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(not distribution.READY.exists(), reason="needs `make pyodide`")


def under_pyodide(wheel, code):
    command = "node", HERE / "pyodide.mjs", distribution.HOME, *distribution.FOR_KAITEN, wheel
    strict = "import warnings; warnings.simplefilter('error')\n"
    result = subprocess.run(command, input=strict + code, capture_output=True, encoding="utf-8", timeout=1800)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_the_readmes_example(built_wheel):
    example = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.DOTALL)[1]
    result = under_pyodide(built_wheel, "import kaiten; kaiten.seed(0)\n" + example)
    assert float(result.stdout.split()[-1]) > 0.93
    assert re.findall("kaiten: .*", result.stderr) == [
        "kaiten: Numba is not installed, so everything runs on plain NumPy, more slowly"
    ]


@pytest.mark.slow
def test_a_pytorch_listing_prints_what_it_does_under_pytorch(built_wheel, torch, capsys):
    listing = (HERE / "listing.py").read_text("utf-8")
    exec(listing, {})
    expected = capsys.readouterr().out.split()
    got = under_pyodide(built_wheel, "import kaiten.torch; kaiten.torch.install()\n" + listing).stdout.split()
    assert [*map(float, got[:12])] == pytest.approx([*map(float, expected[:12])], rel=1e-4)
    assert got[12:] == expected[12:] and float(got[11]) < float(got[0])
