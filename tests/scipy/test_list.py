"""The page that lists what `kaiten.scipy` differentiates."""

import importlib
import re

from docs.list_scipy_functions import PAGE, RELEASE, page, sections
from tests.functions.test_ops import ROWS


def original(path):
    return importlib.import_module(path.removeprefix("kaiten."))


def test_the_list_is_current():
    text, current = PAGE.read_text("utf-8"), sections()
    listed = {path: re.findall(r"`(\w+)`", names) for path, names in re.findall(r"## `(.+)`\n\n([^#]+)", text)}
    assert listed.keys() == current.keys()
    for path, names in listed.items():  # another release of SciPy has a few names more, or fewer
        assert set(names) & set(original(path).__all__) <= set(current[path])
    assert text == page() or f"{RELEASE}." not in text


def test_everything_in_the_list_has_a_row_in_the_op_table():
    text, missing = " ".join(row.expression for row in ROWS), []
    for path, names in sections().items():
        module, prefix = original(path), re.escape(path.removeprefix("kaiten.scipy."))
        tested = {id(getattr(module, name, None)) for name in re.findall(rf"\b(?:sp\.|(?<!\.)){prefix}\.(\w+)", text)}
        missing += [f"{path}.{name}" for name in names if id(getattr(module, name)) not in tested]  # so aliases count
    assert not missing, " ".join(missing)
