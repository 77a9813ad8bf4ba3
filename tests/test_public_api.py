"""The public names and their signatures are pinned in `public_api.txt`.

After adding to them on purpose, rewrite that file with `python -m tests.test_public_api`. Annotations are left out,
since they break no program and print differently under each Python and NumPy.
"""

import importlib
import inspect
from pathlib import Path

from kaiten.notebook.drawing import Drawing
from kaiten.notebook.explanation import Explanation
from kaiten.notebook.summarizing import Summary

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [
    "kaiten",
    "kaiten.data",
    "kaiten.distributed",
    "kaiten.distributions",
    "kaiten.formats.caffe",
    "kaiten.formats.kmodel",
    "kaiten.formats.onnx",
    "kaiten.functions",
    "kaiten.nn",
    "kaiten.nn.init",
    "kaiten.nn.utils",
    "kaiten.nn.utils.parametrizations",
    "kaiten.nn.utils.parametrize",
    "kaiten.nn.utils.rnn",
    "kaiten.optimizers",
    "kaiten.plot",
    "kaiten.random",
    "kaiten.vision",
    "kaiten.vision.transforms",
]
# Users hold these without ever naming their classes.
RESULTS = {"kaiten.draw(...)": Drawing, "kaiten.explain(...)": Explanation, "kaiten.summary(...)": Summary}


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("kaiten")


def default(value):
    if value is None or isinstance(value, bool | int | float | str | tuple):
        return repr(value)
    return getattr(value, "__name__", f"<{type(value).__name__}>")


def signature(function):
    found = inspect.signature(function)
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else Verbatim(default(p.default)))
        for p in found.parameters.values()
    ]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


class Verbatim(str):
    __repr__ = str.__str__


def describe_class(name, cls, names):
    """A line for the class, and one for each member that it does not simply inherit from a public class."""
    public_bases = [base for base in cls.__mro__[1:] if base in names]
    inherited = {ancestor for base in public_bases for ancestor in base.__mro__}
    bases = [names[base] for base in public_bases[:1]] or [b.__name__ for b in cls.__mro__[1:-1] if not is_ours(b)]
    yield f"class {name}" + (f"({', '.join(bases)})" if bases else "")
    members = {}
    for base in reversed(cls.__mro__):
        if is_ours(base) and base not in inherited:
            members |= dict.fromkeys(inspect.get_annotations(base)) | vars(base)
    for key, member in sorted(members.items()):
        if member is not None and not hasattr(cls, key):  # a name of PyTorch's that only raises, with advice
            continue
        member = getattr(member, "__func__", member)
        is_method = inspect.isfunction(member)
        is_special = is_method and is_ours(member) and key.startswith(("__", "_repr_")) and key != "__init_subclass__"
        if not key.startswith("_") or (is_special and not (key == "__init__" and name in RESULTS)):
            yield f"{name}.{key}{signature(member) if is_method else ''}"


def listing():
    things = dict(RESULTS)
    for module in map(importlib.import_module, MODULES):
        things |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    things = dict(sorted(things.items()))
    names = {thing: name for name, thing in things.items() if inspect.isclass(thing)}
    lines = []
    for name, thing in things.items():
        if inspect.isclass(thing):
            lines += describe_class(name, thing, names)
        else:
            lines.append(name + (signature(thing) if callable(thing) else ""))
    return lines


def test_the_public_names_and_signatures_are_those_pinned():
    now, pinned = set(listing()), set(PINNED.read_text("utf-8").splitlines())
    assert sorted(pinned - now) == [], "these were removed or changed, which may break a user's program"
    assert sorted(now - pinned) == [], "if these are meant to stay for good, run `python -m tests.test_public_api`"


if __name__ == "__main__":
    PINNED.write_text("\n".join(listing()) + "\n", "utf-8")
