"""Writes `numpy-functions.md` from the dispatch tables: `python -m docs.list_numpy_functions`."""

import textwrap
from pathlib import Path

import numpy as np

from kaiten.core.table import UFUNCS
from kaiten.functions.operators.dispatch import CONSTANT, FUNCTIONS
from kaiten.numpy._constructors import STAND_INS

PAGE = Path(__file__).with_name("numpy-functions.md")
INTRODUCTION = """\
# NumPy's functions

Each public function of NumPy is differentiated, has no gradient, or is refused for a reason.
`python -m docs.list_numpy_functions` writes this page from the dispatch tables.

A function or an argument with no rule raises an error if an input is tracked. If none is, it runs on the plain numbers.
[Gradients in awkward places](gradients.md) has the policies, and [NumPy code](numpy.md) has `kaiten.numpy`.
"""
MODULES = {"": np, "linalg.": np.linalg, "fft.": np.fft, "emath.": np.emath, "lib.stride_tricks.": np.lib.stride_tricks}
METHODS = "`reduce`, `accumulate`, `reduceat`, `outer` and `at` work for each ufunc above that has one output."
REFUSED = {
    "It is for integers, bits or dates": """
        base_repr binary_repr bitwise_and bitwise_count bitwise_invert bitwise_left_shift bitwise_not bitwise_or
        bitwise_right_shift bitwise_xor busday_count busday_offset datetime_as_string datetime_data gcd invert is_busday
        isnat ix_ lcm left_shift packbits ravel_multi_index right_shift unpackbits unravel_index""",
    "It makes a constant out of sizes and settings. For tracked ends, use `linspace`": """
        arange bartlett blackman broadcast_shapes diag_indices fft.fftfreq fft.rfftfreq fromfunction hamming hanning
        indices kaiser mask_indices tri tril_indices triu_indices""",
    "It reads or writes text or files": """
        format_float_positional format_float_scientific fromfile fromregex fromstring genfromtxt load loadtxt""",
    "It works on raw memory, which the tape cannot follow": """
        from_dlpack frombuffer isfortran lib.stride_tricks.as_strided nested_iters require""",
    "Its result is a matrix or holds objects, which an NdArray cannot be": "asmatrix bmat frompyfunc",
    "It takes no numbers": """
        get_include get_printoptions getbufsize geterr geterrcall info isdtype issubdtype iterable mintypecode
        printoptions promote_types set_printoptions setbufsize seterr seterrcall show_config show_runtime typename""",
    "It is an old name, of `vstack`": "row_stack",
}


def functions():
    """Each public function by its name."""
    return {
        prefix + name: item
        for prefix, module in MODULES.items()
        for name, item in sorted(vars(module).items())
        if callable(item) and not isinstance(item, type) and name[0] != "_" and name != "test"
    }


def kinds():
    """The names under each heading, apart from those that are refused."""
    tables = {"Differentiated": {*FUNCTIONS, *UFUNCS}, "With no gradient, and plain results": CONSTANT}
    found = {title: [name for name, f in functions().items() if f in table] for title, table in tables.items()}
    return found | {"Only from `kaiten.numpy`": sorted(set(STAND_INS).difference(*found.values()))}


def listed(names):
    return ", ".join(f"`{name}`" for name in names)


def page():
    sections = {title: textwrap.fill(listed(names), 120) for title, names in kinds().items()}
    sections["Differentiated"] += f"\n\n{METHODS}"
    rows = [f"| {reason} | {listed(names.split())} |" for reason, names in REFUSED.items()]
    sections["With no rule"] = "\n".join(["| Reason | Functions |", "|---|---|", *rows])
    return INTRODUCTION + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
