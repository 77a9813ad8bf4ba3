"""The lists of what is safe in the libraries, whose code the watch does not read. What is not listed is not trusted."""

import functools
import re
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

# Functions and classes whose results depend only on what they are given. Output counts as harmless.
_PURE = re.compile(
    r"""
    builtins\.(abs|all|any|bin|bool|bytearray|bytes|callable|chr|compile|complex|dict|divmod|enumerate|filter|float
        |frozenset|hash|hex|id|int|isinstance|issubclass|iter|len|list|locals|map|max|min|next|object|ord|pow|print|range
        |reversed|round|set|slice|sorted|sum|super|tuple|type|zip|str|repr|format
        |property|staticmethod|classmethod|StopIteration|\w*(Error|Warning|Exception))
    | (c?math|itertools|_?(operator|functools|collections|abc|bisect|heapq|typing)|numbers|fractions|enum|reprlib)\..+
    | contextlib\.(helper|inner|contextmanager|nullcontext|suppress|ExitStack) | dataclasses\..+
    | _?(py_)?warnings\.(warn|catch_warnings|simplefilter|filterwarnings)
    | re\.(compile|escape|(full)?match|search|findall|split|sub) | statistics\.(f?mean|median|p?stdev|p?variance)
    | types\.SimpleNamespace | argparse\.(Namespace|_AttributeHolder)
    | logging\.(getLogger|debug|info|warning|error|exception|critical|log)
    | numpy\.(array|as\w*array(_chkfinite)?|arange|zeros|ones|empty|full|eye|identity|tri|tri[lu]_indices|diag_indices
        |indices|from(iter|function|buffer)|ndarray|matrix|dtype|[fi]info|errstate|isscalar|issubdtype|iterable|ndindex
        |ndenumerate|broadcast_shapes|promote_types|vectorize|poly1d|hanning|hamming|blackman|bartlett|kaiser|require
        |generic|object_|str_)
    | numpy\.(linalg|fft|polynomial|ma|exceptions|lib\.(stride_tricks|_index_tricks_impl))\..+
    | scipy\.(special|linalg|fft|signal|ndimage|interpolate|integrate|constants|spatial\.distance)\..+
    | scipy\.sparse\._(base|matrix|data|index|compressed|csr|csc|coo|dia|bsr|construct|extract)\..+
    | scipy\._lib\._sparse\..+
    | scipy\.sparse\.linalg\._(dsolve\.linsolve|isolve\.\w+|norm)\..+
    | scipy\.stats\._(axis_nan_policy|stats_py|entropy|variation)\..+ | scipy\.stats\._morestats\.boxcox
    | scipy\._lib\._util\.wrapper
    | kaiten\.(core|functions|nn|optimizers|transforms|guards|support|program|compiler|formats\.caffe)\..+
        (?<!\.load)(?<!\.save)(?<!\.get_rng_state)
    | kaiten\.(numpy|random|distributions)\..+
    | kaiten\.scipy\.(_mirror\.dispatch|sparse\.\w+_(array|matrix))
    | kaiten\.training\.history\.History | kaiten\.distributed\.data_parallel\.DataParallel
    """,
    re.VERBOSE,
)
# Pure too, but they read attributes that the code does not name.
_PRYING = re.compile(
    r"builtins\.(getattr|hasattr|setattr|delattr|vars|dir) | operator\.(attrgetter|methodcaller)"
    r"| dataclasses\.(asdict|astuple|replace)",
    re.VERBOSE,
)
# Modules in which code may look names up by strings.
PLAIN_MODULES = re.compile(
    r"(numpy|scipy|kaiten)\b.*|math|operator|\w+tools|collections|dataclasses|logging|warnings|sys"
)
PRYING_NAMES = {"__dict__", "__getattribute__", "__setattr__", "__getstate__", "__reduce__"}
FORMATTING = {"format", "format_map"}
PRYING_FIELD = re.compile(r"\{[^}:!]*([.%{]|$)")  # as in "{0.gain}", or in a piece from which that may be made
LOOPHOLES = {"__globals__", "__builtins__", "__subclasses__", "__annotations__", "gi_frame", "tb_frame"}
# What libraries read on the code's behalf. The last two are those of an event that is given to `solve_ivp`.
READ_BY_LIBRARIES = {"training", "keys", "__wrapped__", "optimizer", "dtype", "_make", "terminal", "direction"}
READ_BY_LIBRARIES |= {"_registered_module_hooks"}  # so that a hook which is added after a recording is seen
READING_SETTINGS = {"get_lr", "get_last_lr"}  # these read an optimizer's `param_groups`

# Classes that read their instances' attributes only in methods that must be called by name, such as `parameters`.
_PASSIVE = re.compile(
    r"(builtins|abc|typing|types|argparse|collections\.abc)\..+ | kaiten\..+\.(Module|Function|Compiled\w*)"
    r"| kaiten\.optimizers\..+ | kaiten\..+\.DataParallel",
    re.VERBOSE,
)
_REPEATED = {"forward", "backward", "zero_grad", "step", "average_gradients"}  # as steps of a replay

# Classes written in C whose instances never change, apart from the objects that they refer to.
IMMUTABLE = re.compile(
    r"""
    builtins\.(object|NoneType|bool|int|float|complex|str|bytes|range|ellipsis|NotImplementedType|tuple|frozenset|slice
        |method|staticmethod|classmethod|property|mappingproxy|dict_(keys|values|items)|\w+_descriptor|code)
    | functools\.(partial|_lru_list_elem) | operator\.\w+ | _?collections\._tuplegetter | _abc\._abc_data | re\.Pattern
    | types\.(SimpleNamespace|GenericAlias|UnionType) | typing\.\w+ | sys\.(float|version)_info
    """,
    re.VERBOSE,
)

# Objects whose state is not watched, each with the attributes that would tell that state, or set it.
GENERATOR_STATE = {"bit_generator", "spawn", "seed", "get_state", "set_state", "getstate", "setstate"}
LOGGER_STATE = {"level", "isEnabledFor", "getEffectiveLevel", "disabled", "handlers", "hasHandlers"}
CLOCK_STATE = {"now", "utcnow", "today", "timestamp", "fromtimestamp", "astimezone"}
STREAM_STATE = {"tell", "isatty", "closed", "getvalue", "read", "readline", "readlines", "buffer"}

# A library that is built on kaiten adds what is pure or passive in it, and functions that read its global settings.
PURE, PASSIVE = [_PURE], [_PASSIVE]
SETTINGS: list[Callable[[], object]] = []

_METHODS_IN_C = types.WrapperDescriptorType, types.MethodDescriptorType, types.GetSetDescriptorType


def full_name(x: Any) -> str:
    module = getattr(x, "__module__", None)
    if isinstance(x, types.FunctionType) and not str(module).startswith("numpy"):  # a wrapper goes by another's name
        return f"{x.__globals__.get('__name__')}.{x.__code__.co_name}"
    return f"{module}.{x.__name__}"


def is_library(x: Any) -> bool:
    """Whether a module, class or function is part of Python, NumPy, SciPy or kaiten."""
    if isinstance(x, types.FunctionType):
        module = sys.modules.get(x.__globals__.get("__name__", ""))
        return module is not None and vars(module) is x.__globals__ and is_library(module)
    if isinstance(x, type):
        module = sys.modules.get(x.__module__)
        return module is not None and vars(module).get(x.__name__) is x and is_library(module)
    package = vars(x).get("__name__", "").partition(".")[0]
    return package in ("kaiten", "numpy", "scipy") or package in sys.stdlib_module_names


def installed_package(x: Any) -> str | None:
    """The installed package, other than those libraries, in which something was defined."""
    name = x.__name__ if isinstance(x, types.ModuleType) else getattr(x, "__module__", None)
    module = sys.modules.get(str(name))
    is_installed = module is not None and "-packages" in str(vars(module).get("__file__")) and not is_library(module)
    return str(name).partition(".")[0] if is_installed else None


@functools.lru_cache(maxsize=1024)
def is_native(cls: type) -> bool:
    """Whether a class is written in C, and so may keep state where no attribute shows it."""
    return getattr(vars(cls).get("__new__"), "__self__", None) is cls or any(
        isinstance(member, _METHODS_IN_C) and member.__objclass__ is cls and name not in ("__dict__", "__weakref__")
        for name, member in vars(cls).items()
    )


def is_pure(x: Any) -> bool:
    """Whether a library's function or class is on the list."""
    if isinstance(x, np.ufunc):
        return any("O" not in loop for loop in x.types)  # else it is from `frompyfunc`, and hides a Python function
    is_numeric = type(x) is type(np.sum) or (isinstance(x, type) and issubclass(x, np.number | np.bool_))
    return is_numeric or pries(x) or any(names.fullmatch(full_name(x)) for names in PURE)


def pries(x: Any) -> bool:
    return bool(_PRYING.fullmatch(full_name(x)))


def is_passive(cls: type, called: set[str]) -> bool:
    """Whether a class adds no reads of attributes that the watch would not know of, if these methods are called."""
    if not is_library(cls):
        return True
    members = vars(cls)
    names = {name for name in called & members.keys() if name[:2] != "__"} - _REPEATED - {"name", "astype"}
    has_calls = any(isinstance(members[name], types.FunctionType | property) for name in names)
    return not has_calls and any(names.fullmatch(full_name(cls)) for names in PASSIVE)
