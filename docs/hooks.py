"""MkDocs hooks: the pages of the API reference, and links that lead out of `docs/`."""

import importlib
import inspect
import re
from pathlib import Path

import griffe
from mkdocs.structure.files import File

import kaiten as kt

ROOT = Path(__file__).parent.parent
BASES = (kt.NdArray, kt.Function, kt.nn.Module, kt.optimizers.Optimizer, kt.optimizers.LRScheduler)
OUTWARD_LINK = re.compile(r"(?<=\]\()\.\./([^)#]+)")


def members(cls):
    """The methods and properties to show. A layer or an optimizer shows only those with a docstring of their own."""
    is_derived = issubclass(cls, BASES) and cls not in BASES
    owners = [base for base in cls.__mro__ if not is_derived or base is cls or base.__name__.startswith("_")]
    found = {name: member for base in reversed(owners) for name, member in vars(base).items() if name[0] != "_"}
    found.pop("function", None)  # the one that a layer calls, which has an entry of its own
    return [
        name
        for name, member in sorted(found.items())
        if (inspect.isfunction(member) or isinstance(member, property)) and (member.__doc__ or not is_derived)
    ]


def entry(name, thing):
    if thing.__name__ != name:
        return f"## {name}\n\nThe same as `{thing.__name__}`."
    # mkdocstrings reads the source without running it, and there these two packages are top-level folders.
    home = re.sub(r"^kaiten\.(?=functions|optimizers)", "", thing.__module__)
    shown = inspect.isclass(thing) and members(thing)
    return f"::: {home}.{name}\n    options: {{members: {shown or False}, inherited_members: {bool(shown)}}}"


def reference(module_name):
    """The page of one module: an entry for each name in its `__all__`."""
    module = importlib.import_module(module_name)
    things = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    entries = [entry(name, thing) for name, thing in things.items() if not inspect.ismodule(thing)]
    return "\n\n".join([f"# {module_name}", inspect.getdoc(module), *entries])


def on_files(files, config):
    for path in config.nav[-1]["API reference"]:
        files.append(File.generated(config, path, content=reference(Path(path).stem)))
    pages = [file.content_string for file in files.documentation_pages()]
    for path in {path for page in pages for path in OUTWARD_LINK.findall(page)}:
        if (ROOT / path).is_file():
            files.append(File.generated(config, f"source/{path}", abs_src_path=str(ROOT / path)))
    return files


def on_page_markdown(markdown, **_):
    """Point each link to a file of the checkout at its copy in the site."""
    return OUTWARD_LINK.sub(r"source/\1", markdown)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:  # Markdown would read the `>>>` of an example as a quotation
            obj.docstring.value = re.sub(r"(?m)^>>> .*(\n.+)*", "```pycon\n\\g<0>\n```", obj.docstring.value)
        elif obj.is_class and obj.path.startswith("kaiten.nn.") and obj.name in kt.nn.__all__:
            # A layer that only calls a function gets its docstring when it is imported.
            obj.docstring = griffe.Docstring(getattr(kt.nn, obj.name).__doc__ or "", parent=obj)
