"""Notebooks, in a real kernel."""

import re

import pytest

from tests.helpers import ROOT

nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
FOLDER = ROOT / "examples/notebooks"


def execute(cells):
    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, kernel_name="python3", resources={"metadata": {"path": FOLDER}}).execute()
    return notebook.cells


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.get("name") == "stdout")


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
@pytest.mark.parametrize("without_numba", "01")
@pytest.mark.slow
def test_the_course_runs_and_its_solutions_pass_the_checks(path, without_numba, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", without_numba)
    cells = []
    for cell in nbformat.read(path, 4).cells:
        if "solution" in cell.metadata.get("tags", ()):
            solution = re.search(r"```python\n(.*)```", cell.source, re.DOTALL)[1]
            cell = nbformat.v4.new_code_cell(solution + cells[-1].source, metadata={"tags": ["check"]})
        cells.append(cell)
    assert any(re.search("image/png|<svg", str(cell)) for cell in cells)
    checks = [printed(cell) for cell in execute(cells) if "check" in cell.metadata.get("tags", ())]
    assert [text.partition(":")[0].strip() for text in checks] == ["Not solved yet", "Right!"] * 2


def test_an_interrupted_cell_leaves_kaiten_working_and_fit_draws_its_curves():
    setup = """
import signal, numpy as np, kaiten as kt
from kaiten import nn
x, y = np.ones((4, 2), "f"), np.arange(4) % 2
layer = nn.Linear(2, 2)
def stop(x):
    signal.raise_signal(signal.SIGINT)
"""
    interrupted = "with kt.no_grad(), kt.debug():\n    kt.summary(nn.Sequential(layer, stop), x)"
    fit = "kt.fit(layer, kt.optimizers.SGD(layer.parameters()), (x, y), loss=nn.CrossEntropyLoss(), epochs=3);"
    after = "print(layer.training, type(layer(x) > 0).__name__, 'Sequential' in str(kt.draw(layer(x))))"
    cells = [nbformat.v4.new_code_cell(source) for source in (setup, interrupted, after, fit, fit)]
    cells[1].metadata.tags = ["raises-exception"]
    cells = execute(cells)
    assert cells[1].outputs[-1].ename == "KeyboardInterrupt"
    assert printed(cells[2]) == "True ndarray False\n"
    for cell in cells[3:]:
        bar, picture = cell.outputs
        assert "3/3" in bar.data["text/plain"] and "image/png" in picture.data
