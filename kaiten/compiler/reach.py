"""`Reach`: a snapshot of all that a function can get at, or the reason why there can be none.

The walk goes from a function to the variables that its code names, and from an object to the attributes that any code
on the way names. Where names may be computed, it takes every attribute. What it does not know, it doubts.
"""

from __future__ import annotations

import abc
import argparse
import array
import dataclasses
import datetime
import functools
import gc
import io
import logging
import pathlib
import random
import sys
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter, call
from typing import Any

import numpy as np

from .. import functions
from ..core.access import is_borrowed, unwrap
from ..core.array import NdArray
from ..core.recording import no_grad
from ..nn import Module
from . import trust
from .bytecode import names_in
from .snapshot import Snapshot, Undo, distinct

MOST_OBJECTS = 100_000
MOST_BYTES = 16 << 20  # in plain arrays, which are compared in full before every replay

_ATOMS = {type(None), bool, int, float, complex, bytes}
_CONSTRUCTORS = {"__init__", "__new__", "__init_subclass__"}
_NAMESPACES = argparse.Namespace, types.SimpleNamespace
_CACHE = type(functools.cache(abs))
_STATELESS = np.dtype, np.number, np.bool_, np.character, np.datetime64, type(no_grad())
_DATES = datetime.date, datetime.datetime, datetime.timedelta
_UNSET = object()


class Reach:
    def __init__(self, ran: set[int] | None = None, lenient: bool = False, follows_code: bool = True) -> None:
        self.ran = ran  # the ids of the code that has run; with None, all code counts
        self.lenient, self.follows_code = lenient, follows_code
        self.snapshot = Snapshot()
        self.doubt: str | None = None
        self.waiting: deque[tuple[Any, str]] = deque()
        self.seen: dict[int, Any] = {}
        self.kinds: set[type] = set()
        self.idle: defaultdict[int, list[tuple[Any, str]]] = defaultdict(list)  # functions, until their code runs
        self.revisits: list[Callable[[], None]] = []  # what must be done again when there are more names
        self.generators: list[Any] = []
        self.names = set(trust.READ_BY_LIBRARIES)
        self.strings: set[str] = set()
        self.packages: set[str | None] = {None}  # whose code is read: the compiled function's own
        self.pries = False  # true once attributes may be read by computed names
        self.builds = False  # true once a class of the user's may be called
        self.shows = False  # true once an object may be turned into text
        self.compares = False  # true once two objects may be compared
        self.namespaces = self.size = self.bytes = 0

    def walk(self, roots: Sequence[tuple[Any, str]] = ()) -> None:
        self.waiting += roots
        self.packages.update(trust.installed_package(x) for x, _ in roots[:1])
        known = None
        while self.lenient or not self.doubt:
            place = "an object"
            try:
                if self.waiting:
                    x, place = self.waiting.popleft()
                    self.visit(x, place)
                elif known == (known := (len(self.names), len(self.seen), len(self.strings))):
                    return
                else:
                    if not trust.FORMATTING.isdisjoint(self.names):
                        self.shows = True
                        self.pries |= any(map(trust.PRYING_FIELD.search, self.strings))
                    for revisit in self.revisits:
                        revisit()
            except Exception as error:  # a proxy may raise anything when it is looked at
                self.refuse(f"it reaches {place}, which cannot be examined ({error!r})")

    def distrust(self, x: Any, place: str) -> None:
        kind = "an iterator" if isinstance(x, Iterator) else f"a {type(x).__name__}"
        self.refuse(f"it reaches {place if callable(x) else _inside(place, f' ({kind})')}, which cannot be watched")

    def refuse(self, reason: str) -> None:
        self.doubt = self.doubt or reason

    def has_room(self, count: int, place: str) -> bool:
        if self.size + count > MOST_OBJECTS:
            self.refuse(f"it reaches over {MOST_OBJECTS:,} objects through {place}, which are too many to watch")
            return False
        self.size += count
        return True

    def reads(self, code: Any) -> bool:
        """Whether to go into a function, class or module. With no doubt to stop it, a walk would read all of pandas."""
        return self.follows_code and (not self.lenient or trust.installed_package(code) in self.packages)

    def add_names(self, *names: str) -> None:
        self.names.update(names, () if trust.READING_SETTINGS.isdisjoint(names) else ["param_groups"])
        self.pries |= not trust.PRYING_NAMES.isdisjoint(names)

    def is_named(self, names: set[str]) -> bool:
        return not names.isdisjoint(self.names) or (self.pries and not names.isdisjoint(self.strings))

    def follow(self, read: Callable[[Any], Any], subject: Any, place: str, undo: Undo = None) -> None:
        self.waiting.append((self.snapshot.objects.add(read, subject, place, undo), place))

    def visit(self, x: Any, place: str) -> None:
        kind = type(x)
        if kind is str:
            self.strings.add(x)
        elif kind not in _ATOMS and id(x) not in self.seen and self.has_room(1, place):
            self.seen[id(x)] = x
            if trust.installed_package(kind) and not issubclass(kind, Module):
                place = _inside(place, f" (a {kind.__name__})")
            if issubclass(kind, type | types.FunctionType | types.ModuleType) and not self.reads(x):
                return
            if kind is types.FunctionType:
                self.visit_function(x, place)
            elif issubclass(kind, type):
                self.visit_class(x, place)
            elif issubclass(kind, types.ModuleType):
                self.visit_module(x, place)
            elif issubclass(kind, np.ufunc | types.BuiltinFunctionType | types.MethodWrapperType | type(np.sum)):
                self.visit_builtin(x, place)
            elif not self.is_unwatched(x, place):
                self.visit_object(x, place)

    # Code.

    def visit_builtin(self, x: Any, place: str) -> None:
        self.add_names(x.__name__)  # it may be a method, or call one of that name
        if not isinstance(owner := getattr(x, "__self__", None), types.ModuleType | None):
            self.waiting.append((owner, place))
        elif x is logging.getLogger:
            self.waiting.append((logging.root, place))
        elif x in (eval, exec) and self.ran is not None:
            pass  # the code that they run is read when it starts
        elif not trust.is_pure(x):
            self.distrust(x, place)
        else:
            self.pries |= trust.pries(x)
            self.builds |= x is type or trust.pries(x)
            self.shows |= x in (str, repr, format)

    def visit_function(self, f: Any, place: str) -> None:
        if not (is_library := trust.is_library(f)):
            self.snapshot.objects.add(attrgetter("__code__"), f, f"the code of {place}")
            self.watch_attributes(f, place, lambda: self.pries)
            self.watch_on_demand(f, {"__name__", "__qualname__", "__doc__"}, place)
        if self.ran is None or id(f.__code__) in self.ran or (is_library and trust.is_pure(f)):
            self.enter(f, place)
        else:
            self.idle[id(f.__code__)].append((f, place))

    def enter(self, f: Any, place: str) -> None:
        cells = dict(zip(f.__code__.co_freevars, f.__closure__ or ()))
        if trust.is_library(f):
            self.visit_builtin(f, place)
            self.waiting += [(_contents(cell), place) for name, cell in cells.items() if name != "__class__"]
            return
        for name in "__defaults__", "__kwdefaults__":
            if getattr(f, name):  # else its callers give every argument
                self.follow(attrgetter(name), f, _inside(place, f".{name}"))
        for name, cell in cells.items():
            read = _contents if (old := _contents(cell)) is _UNSET else attrgetter("cell_contents")
            self.follow(read, cell, _variable(place, name), functools.partial(setattr, cell, "cell_contents", old))
        self.read_code(f.__code__, f.__globals__, f.__builtins__, place)

    def read_code(self, code: types.CodeType, variables: dict[str, Any], builtins: dict[str, Any], place: str) -> None:
        found = names_in(code)
        self.add_names(*found.attributes)
        self.strings |= found.strings
        self.pries |= "MATCH_CLASS" in found.operations
        self.compares |= "==" in found.operations
        self.builds |= "__class__" in found.attributes
        self.shows |= any(operation.startswith("FORMAT") for operation in found.operations)
        for name in trust.LOOPHOLES & (found.attributes | found.variables):
            self.refuse(f"{code.co_name} uses {name}, which cannot be watched")
        package = variables.get("__package__") or ""
        modules = {f"{package.rsplit('.', up - 1)[0]}.{name}".strip(".") if up else name for up, name in found.imports}
        for table, names in (
            (variables, found.variables),
            (builtins, found.variables - variables.keys()),
            (sys.modules, modules | {name.partition(".")[0] for name in modules}),
        ):
            self.watch_entries(table, names, lambda name: _variable(place, name))

    def visit_module(self, module: Any, place: str) -> None:
        if not trust.is_library(module):
            self.watch_entries(vars(module), {"__getattr__"}, lambda name: _inside(place, f".{name}"))
            self.visit_kind(type(module), place)
            self.watch_attributes(module, place, lambda: self.pries)
            return
        if self.lenient and module.__name__ not in ("numpy", "numpy.random", "random"):  # only draws matter then
            return
        done: set[str] = set()

        def revisit() -> None:
            names = (self.names | self.strings if self.pries else self.names) - done - {"__dict__"}
            self.watch_entries(vars(module), names, lambda name: _inside(place, f".{name}"), absent)
            done.update(names)
            if self.pries and not trust.PLAIN_MODULES.fullmatch(module.__name__):
                self.distrust(module, place)

        absent = self.watch_absence(vars(module), place)
        self.revisits.append(revisit)

    def visit_class(self, cls: type, place: str) -> None:
        """A class that the code holds, and may call."""
        if trust.is_library(cls) or trust.is_native(cls):
            self.visit_builtin(cls, place)
        else:
            self.builds = True
            self.pries |= getattr(cls, "_is_runtime_protocol", False)  # `isinstance` then looks for attributes
        if isinstance(cls, abc.ABCMeta):  # `register` changes what `isinstance` says
            self.snapshot.values.add(call, abc.get_cache_token, place)
        self.visit_kind(cls, place)

    def visit_kind(self, kind: type, place: str) -> None:
        """A class and its bases, for the sake of their methods and attributes."""
        for cls in [cls for cls in kind.__mro__ if cls not in self.kinds and self.reads(cls)]:
            self.kinds.add(cls)
            if not (trust.is_library(cls) or trust.is_native(cls)):
                self.snapshot.objects.add(attrgetter("__mro__"), cls, f"the bases of {cls.__name__}")
                self.snapshot.values.add(tuple, vars(cls).keys(), f"the class {cls.__name__}")
                self.revisits.append(functools.partial(self.watch_members, cls, set(), place))
                self.watch_on_demand(cls, {"__name__", "__qualname__"}, cls.__name__)
                self.visit_kind(type(cls), place)
            elif issubclass(cls, Module):
                self.watch_for_patches(cls)

    def watch_for_patches(self, layer: type) -> None:
        """A layer of kaiten's own is trusted, until a user replaces a method, or a function that one calls."""
        called: set[str] = set()
        for member in self.snapshot.values.add(tuple, vars(layer).values(), f"the class {layer.__name__}"):
            if isinstance(member, types.FunctionType) and trust.is_library(member):
                called.update(member.__code__.co_names)
            elif callable(member) or isinstance(member, property):
                self.waiting.append((member, layer.__name__))
        called = {name for name in called if callable(vars(functions).get(name))}
        self.watch_entries(vars(functions), called, "kt.functions.{}".format)

    def watch_members(self, cls: type, done: set[str], place: str) -> None:
        takes_all = self.pries or not all(trust.is_passive(base, self.names) for base in cls.__mro__)
        builds = self.builds or (takes_all and not issubclass(cls, Module))  # as a UserList does when it is sliced
        for name, member in list(vars(cls).items()):
            is_method = callable(member) or hasattr(type(member), "__get__")
            if name[:2] == "__":  # Python and NumPy use these without naming them
                is_used = (is_method or name.startswith("__array")) and name not in ("__dict__", "__weakref__")
                is_used &= builds or name not in _CONSTRUCTORS
            else:
                is_used = takes_all or (name == "forward" and issubclass(cls, Module))
                is_used |= callable(member) and hasattr(np.ndarray, name)  # `np.amax(a)` calls `a.max`
            if (is_used or name in self.names) and name not in done:
                done.add(name)
                self.builds |= isinstance(member, classmethod)
                self.follow(vars(cls).__getitem__, name, _variable(place, f"{cls.__name__}.{name}"))

    # Data.

    def is_unwatched(self, x: Any, place: str) -> bool:
        """Generators, loggers, paths, dates and output streams are safe so long as no code asks what is behind them."""
        if type(x) is types.MethodType and _is_generator(x.__self__):
            self.add_names(x.__name__)
            self.waiting.append((x.__self__, place))
            return True
        if _is_generator(x):
            self.generators.append(x)
            telling = trust.GENERATOR_STATE
        elif isinstance(x, logging.Logger | logging.LoggerAdapter):
            telling = trust.LOGGER_STATE | (vars(x).keys() - vars(logging.root).keys() - {"logger"})
        elif isinstance(x, pathlib.PurePath) and trust.is_library(type(x)):
            telling = set(dir(x)) - set(dir(pathlib.PurePath))
        elif type(x) in _DATES and type(getattr(x, "tzinfo", None)) in (type(None), datetime.timezone):
            telling = trust.CLOCK_STATE
        elif x is sys.stdout or x is sys.stderr or (type(x) is io.TextIOWrapper and (x.closed or not x.readable())):
            telling = trust.STREAM_STATE
        else:
            return False

        def revisit() -> None:
            if self.is_named({name for name in telling if hasattr(x, name)}):
                self.distrust(x, place)

        self.revisits.append(revisit)
        return True

    def visit_object(self, x: Any, place: str) -> None:
        kind: Any = type(x)
        if issubclass(kind, _STATELESS) and not (kind.__dictoffset__ and not trust.is_library(kind)):
            return
        if kind is functools.cached_property:  # its lock is no input
            self.waiting.append((x.func, place))
            return
        if issubclass(kind, NdArray):
            self.snapshot.values.add(attrgetter("shape", "dtype", "requires_grad"), x, place)
            self.watch_on_demand(x, {"name"}, place)
            if is_borrowed(x) and not x.requires_grad:  # a recording takes it for the plain array that it wraps
                self.follow(unwrap, x, place)
            if trust.is_library(kind):
                return
        for cls in kind.__mro__:
            if trust.is_native(cls):
                self.watch_contents(x, cls, place)
            elif not trust.is_library(cls):
                self.watch_slots(x, cls, place)
            elif not trust.is_pure(cls):
                self.distrust(x, place)
            elif not issubclass(kind, NdArray):
                self.watch_slots(x, cls, place)
        if not trust.is_native(kind):
            self.snapshot.objects.add(type, x, f"the class of {place}")
            self.visit_kind(kind, place)
        if kind.__dictoffset__ and kind is not _CACHE:
            self.watch_attributes(x, place, functools.partial(self.is_read_whole, kind))
        if issubclass(kind, _NAMESPACES):
            self.namespaces += 1
            self.snapshot.values.add(tuple, vars(x).keys(), place, lambda: None)  # for `in`; its entries undo it

    def is_read_whole(self, kind: type) -> bool:
        if trust.is_library(kind) and kind.__name__.startswith("Compiled"):  # its cache is no input
            return False
        is_namespace, seeks_parameters = issubclass(kind, _NAMESPACES), not trust.is_passive(Module, self.names)
        if is_namespace and (self.shows or (self.compares and self.namespaces > 1)):
            return True
        if seeks_parameters and (is_namespace or dataclasses.is_dataclass(kind)):  # a Module looks inside these too
            return True
        return self.pries or not all(trust.is_passive(cls, self.names) for cls in kind.__mro__)

    def watch_contents(self, x: Any, cls: Any, place: str) -> None:
        """What `x` keeps as an instance of `cls`, which is written in C."""
        snapshot, inside = self.snapshot, _inside(place, "[...]")
        if cls in (dict, list, set, deque, tuple, frozenset) and not self.has_room(cls.__len__(x), place):
            return
        if cls is dict or cls is OrderedDict:
            self.watch_dict(x, cls, place, lambda key: _inside(place, f"[{key!r}]" if type(key) is str else "[...]"))
        elif cls in (list, set, deque) and _counts_plainly(x, cls):
            items: Any = snapshot.add_items(x, place, lambda: _refill(x, cls, items))
            self.waiting += [(item, inside) for item in items]
        elif cls is defaultdict:
            self.follow(attrgetter("default_factory"), x, place)
        elif cls is weakref.ref:
            self.follow(call, x, place)
        elif cls is _CACHE:
            snapshot.values.add(lambda x: sorted(map(id, gc.get_referents(x))), x, f"the cache of {place}")
            self.waiting += [(item, inside) for item in gc.get_referents(x) if item is not vars(x)]
            self.revisits.append(lambda: self.distrust(x, place) if "cache_info" in self.names else None)
        elif cls in (bytearray, array.array):
            snapshot.values.add(bytes, x, place)
        elif cls is np.ndarray and (x.dtype == object or not x.dtype.hasobject):
            self.watch_array(x, place)
        elif trust.IMMUTABLE.fullmatch(trust.full_name(cls)):
            self.pries |= trust.pries(cls)
            if cls in (tuple, frozenset):
                self.waiting += [(item, inside) for item in cls.__iter__(x)]
            elif cls.__name__.endswith("_descriptor"):
                self.add_names(x.__name__)
            elif not issubclass(cls, (*_NAMESPACES, int, float, str)) and cls is not object:
                self.waiting += [(item, place) for item in gc.get_referents(x) if item is not type(x)]
        else:
            self.distrust(x, place)

    def watch_array(self, a: Any, place: str) -> None:
        if (total := self.bytes + distinct(a).nbytes) > MOST_BYTES:
            size = f"over {MOST_BYTES >> 20} MiB of plain arrays are too much to compare at every call"
            self.refuse(f"it reaches {place}, and {size}; copy it with kt.array, which costs nothing to watch")
            return
        self.bytes = total
        self.snapshot.add_array(a, place)
        self.watch_on_demand(a, {"base"}, place)
        if a.dtype == object:  # its bytes are addresses, which stay their objects' own while those are alive
            self.waiting.append((tuple(a.flat), place))

    def watch_on_demand(self, x: Any, names: set[str], place: str) -> None:
        """Attributes that no dict holds."""

        def revisit() -> None:
            for name in names & self.names:
                names.remove(name)
                self.follow(attrgetter(name), x, _inside(place, f".{name}"))

        self.revisits.append(revisit)

    def watch_slots(self, x: Any, cls: type, place: str) -> None:
        slots = {name: slot for name, slot in vars(cls).items() if type(slot) is types.MemberDescriptorType}

        def revisit() -> None:
            for name in list(slots) if self.is_read_whole(type(x)) else self.names & slots.keys():
                slot = slots.pop(name)
                read = functools.partial(_contents, read=slot.__get__)
                self.follow(read if read(x) is _UNSET else slot.__get__, x, _inside(place, f".{name}"))

        self.revisits += [revisit] * bool(slots)

    def watch_attributes(self, x: Any, place: str, is_whole: Callable[[], bool]) -> None:
        read = vars if vars(object)["__getattribute__"] is type(x).__getattribute__ else _own_dict
        table, label = read(x), lambda name: _inside(place, f".{name}")
        self.snapshot.objects.add(read, x, place)
        done: set[str] | None = set()
        absent: set[str] | None = None

        def revisit() -> None:
            nonlocal done, absent
            if done is not None and is_whole():
                done = None
                self.watch_dict(table, dict, place, label)
            elif done is not None:
                absent = self.watch_absence(table, f"an attribute of {place}") if absent is None else absent
                self.watch_entries(table, self.names - done, label, absent)
                done |= self.names

        self.revisits.append(revisit)

    def watch_dict(self, table: Any, cls: Any, place: str, label: Callable[[Any], str]) -> None:
        def undo() -> None:
            cls.clear(table)
            for key, value in zip(keys, values):
                cls.__setitem__(table, key, value)

        if all(type(key) is str for key in cls.keys(table)):  # equality is enough, and faster
            keys = self.snapshot.values.add(tuple, cls.keys(table), place, undo)
        else:
            keys = self.snapshot.add_items(cls.keys(table), place, undo)
        values = self.snapshot.add_items(cls.values(table), place, undo)
        for key, value in zip(keys, values):
            if not (type(key) is str and key in ("__builtins__", "__loader__", "__spec__", "__annotations__")):
                self.waiting += (key, place), (value, label(key))

    def watch_entries(
        self, table: dict[str, Any], names: set[str], label: Callable[[str], str], absent: set[str] | None = None
    ) -> None:
        for name in sorted(names & table.keys()):
            self.follow(table.__getitem__, name, label(name), functools.partial(table.__setitem__, name, table[name]))
        if missing := names - table.keys():
            absent = self.watch_absence(table, " or ".join(map(label, sorted(missing)))) if absent is None else absent
            absent |= missing

    def watch_absence(self, table: dict[str, Any], place: str) -> set[str]:
        """A set to be filled with names that `table` must go on lacking."""
        absent: set[str] = set()
        undo = None if table is sys.modules else lambda: [table.pop(name, None) for name in absent]
        self.snapshot.objects.add(table.keys().isdisjoint, absent, place, undo)
        return absent


def _inside(place: str, step: str) -> str:
    """A message stops at the first object of another library, which ends in its class: "table (a DataFrame)"."""
    return place if place.endswith(")") else place + step


def _variable(place: str, name: str) -> str:
    return place if place.endswith(")") else name


def _contents(holder: Any, read: Callable[[Any], Any] = attrgetter("cell_contents")) -> Any:
    try:
        return read(holder)
    except (ValueError, AttributeError):  # a cell or a slot that is not yet assigned
        return _UNSET


def _own_dict(x: Any) -> Any:
    return object.__getattribute__(x, "__dict__")


def _counts_plainly(x: Any, cls: Any) -> bool:
    return type(x).__iter__ is cls.__iter__ and type(x).__len__ is cls.__len__


def _is_generator(x: Any) -> bool:
    return type(x) in (np.random.Generator, np.random.RandomState, random.Random)


def _refill(container: Any, cls: Any, items: Iterable[Any]) -> None:
    cls.clear(container)
    (cls.update if cls is set else cls.extend)(container, items)
