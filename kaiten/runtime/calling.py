"""Calling a kernel by its address, with arguments that were written down as words.

An *adapter* is a few lines of LLVM that load those words and make the call. Kernels whose arguments are of the same
sorts share one. An address is three words: which array it lies in, how far in, and how much further for each part.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .jit import compiling, numba

# isort: split
from llvmlite import binding

from .team import DECLINED, FAILED

types = numba.core.types


class Place(NamedTuple):
    buffer: int  # 0 stands for all of memory, so that the offset is an address
    offset: int
    step: int = 0


class Block(NamedTuple):
    """A C-contiguous array."""

    place: Place
    shape: tuple[int, ...]
    dtype: np.dtype[Any]


def spell(x: Any, words: list[Any]) -> Any:
    """Append the values that Numba passes for `x`, and return its type."""
    if type(x) is Block:
        strides = [x.dtype.itemsize]
        for length in x.shape[::-1]:
            strides.append(strides[-1] * length)
        words += 0, 0, strides.pop() // x.dtype.itemsize, x.dtype.itemsize, x.place, *x.shape, *strides[::-1]
        return _array_type(x.dtype, len(x.shape))
    if type(x) is tuple:
        return types.BaseTuple.from_types([spell(item, words) for item in x])
    words.append(0 if x is None else x if type(x) is Place else float(x) if isinstance(x, float) else int(x))
    return types.none if x is None else types.float64 if isinstance(x, float) else types.int64


@functools.cache
def _array_type(dtype: np.dtype[Any], ndim: int) -> Any:
    return types.Array(numba.from_dtype(dtype), ndim, "C")


@functools.cache
def kernel_address(kernel: Any, signature: tuple[Any, ...]) -> int:
    """Where the machine code of `kernel(start, stop, ...)` is, once it has been compiled or loaded."""

    def load() -> Any:
        kernel.compile(whole := (types.int64, types.int64, *signature))
        compiled = kernel.overloads[whole]
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    return compiling(load)  # type: ignore[no-any-return]


@functools.cache
def adapter_address(sorts: tuple[type, ...]) -> int:
    """Its C signature is `int (kernel, words, bases, part, start, stop)`, and it returns a status."""
    lines, given, at = [], [], 0

    def load(name: str, index: object, kind: str = "i64", table: str = "words") -> None:
        lines.append(f"%{name}.at = getelementptr i64, i64* %{table}, i64 {index}")
        lines.append(f"%{name}.word = load i64, i64* %{name}.at\n%{name} = bitcast i64 %{name}.word to {kind}")

    for i, sort in enumerate(sorts):
        if sort is Place:
            for k, name in enumerate(Place._fields):
                load(f"{name}{i}", at + k)
            load(f"base{i}", f"%buffer{i}", table="bases")
            lines.append(f"%first{i} = add i64 %base{i}, %offset{i}\n%further{i} = mul i64 %part, %step{i}")
            lines.append(f"%x{i} = add i64 %first{i}, %further{i}")
        else:
            load(f"x{i}", at, "double" if sort is float else "i64")
        given.append(f", {'double' if sort is float else 'i64'} %x{i}")
        at += 3 if sort is Place else 1
    body, kinds = "\n".join(lines), "".join(", double" if sort is float else ", i64" for sort in sorts)
    signature = f"i32 (i64*, i64*, i64, i64{kinds})"  # pointers have types, since Numba 0.61's LLVM knows no others
    # Numba's functions return 0, or -2 for None, unless they raise. Their result goes to the first argument.
    text = f"""
        define i32 @adapter({signature}* %kernel, i64* %words, i64* %bases, i64 %part, i64 %start, i64 %stop) {{
            %result = alloca i64
            %exception = alloca i64
            store i64 0, i64* %result
            {body}
            %code = call i32 %kernel(i64* %result, i64* %exception, i64 %start, i64 %stop{"".join(given)})
            %returned = icmp eq i32 %code, 0
            %returned.none = icmp eq i32 %code, -2
            %ended = or i1 %returned, %returned.none
            %byte = bitcast i64* %result to i8*
            %answer = load i8, i8* %byte
            %declined = icmp ne i8 %answer, 0
            %outcome = select i1 %declined, i32 {DECLINED}, i32 0
            %status = select i1 %ended, i32 %outcome, i32 {FAILED}
            ret i32 %status
        }}
    """
    return compiling(_assembler(text))  # type: ignore[no-any-return]


_engines: list[Any] = []  # each owns its machine code


def _assembler(text: str) -> Callable[[], Any]:
    def assemble() -> Any:
        target = binding.Target.from_triple(binding.get_process_triple())
        engine = binding.create_mcjit_compiler(
            binding.parse_assembly(text), target.create_target_machine(opt=0, jit=True)
        )
        _engines.append(engine)
        return engine.get_function_address("adapter")

    return assemble
