"""What Numba lacks for working with bare addresses: words, atomic operations, and calls. An address is an int64."""

from collections.abc import Callable
from typing import Any

from . import jit  # noqa: F401  (it must be the one to import Numba)

# isort: split
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import intrinsic

WORD = 8
INT32, INT64 = ir.IntType(32), ir.IntType(64)


def _operation(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


def _word(builder: Any, args: Any) -> Any:
    return builder.gep(builder.inttoptr(args[0], INT64.as_pointer()), [args[1]])


@_operation
def peek(_: Any, address: Any, index: Any) -> Any:
    """The word number `index` from `address`, with all that its writer wrote before it."""
    return types.int64(types.int64, types.int64), lambda _, b, __, args: b.load_atomic(_word(b, args), "seq_cst", WORD)


@_operation
def poke(_: Any, address: Any, index: Any, value: Any) -> Any:
    """Write a word that another thread reads only after a later `swap`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        builder.store(args[2], _word(builder, args))
        return context.get_dummy_value()

    return types.void(*[types.int64] * 3), emit


@_operation
def swap(_: Any, address: Any, index: Any, old: Any, new: Any) -> Any:
    """In one atomic step, make a word `new` if it is `old`, and say whether it was."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        return builder.extract_value(builder.cmpxchg(_word(builder, args), args[2], args[3], "seq_cst"), 1)

    return types.boolean(*[types.int64] * 4), emit


@_operation
def call(_: Any, function: Any, arguments: Any) -> Any:
    """Call the C function at an address with a tuple of integers and addresses. It returns a C int."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, args[1]), arguments)
        values = [context.cast(builder, value, kind, types.int64) for value, kind in given]
        kind = ir.FunctionType(INT32, [INT64] * len(values))
        return builder.sext(builder.call(builder.inttoptr(args[0], kind.as_pointer()), values), INT64)

    return types.int64(types.int64, arguments), emit


@_operation
def words(_: Any, count: Any) -> Any:
    """The address of `count` words on the stack, which last until the calling function returns."""
    return types.int64(types.int64), lambda _, b, __, args: b.ptrtoint(b.alloca(INT64, args[0]), INT64)


@_operation
def pointer(_: Any, like: Any, address: Any) -> Any:
    """To numbers such as `like` is, or holds."""
    kind = types.CPointer(getattr(like, "dtype", like))
    return kind(like, address), lambda context, b, _, args: b.inttoptr(args[1], context.get_value_type(kind))


@_operation
def vector_at(_: Any, like: Any, address: Any, size: Any) -> Any:
    """An array of the type of the vector `like`, in memory that it does not own."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        model, array = (context.make_array(like)(context, builder, value) for value in (args[0], None))
        array.data, array.nitems, array.itemsize = builder.inttoptr(args[1], model.data.type), args[2], model.itemsize
        array.shape, array.strides = cgutils.pack_array(builder, [args[2]]), model.strides
        return array._getvalue()

    return like(like, types.intp, types.intp), emit


@_operation
def pause(_: Any) -> Any:
    """Tell the CPU that this loop is only waiting."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        if binding.get_process_triple().startswith("x86"):
            kind = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.sse2.pause"), [])
        return context.get_dummy_value()

    return types.void(), emit
