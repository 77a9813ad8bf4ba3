"""SIMD vectors as values in Numba kernels.

LLVM's own vectoriser leaves short loops scalar, and a loop over 20 channels is short. With these a kernel says what it
means:

    for i in range(0, n, lanes(x)):
        store(y, i, n - i, load(x, i, n - i) * 2)

`load` and `store` treat an array as flat memory, so it must be C-contiguous. They touch no more than the `count`
elements that they are given, which takes care of the ragged end. Arithmetic and comparisons work lane by lane, and a
scalar operand stands for a vector of copies of itself.
"""

import operator
from collections.abc import Callable
from typing import Any

from . import jit  # noqa: F401  (it must be the one to import Numba)

# isort: split
import numba
from llvmlite import binding, ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable


def _vector_unit() -> tuple[int, int]:
    """The width in bytes and the number of the vector registers on the CPU that Numba compiles for."""
    features = numba.config.CPU_FEATURES
    available = (codegen.get_host_cpu_features() if features is None else features).split(",")
    if "+avx512f" in available:
        return 64, 32
    if "+avx" in available:
        return 32, 16
    # Every 64-bit Arm has 32, and LLVM lists no features for Apple's.
    return 16, 32 if binding.get_process_triple().startswith(("aarch64", "arm64")) else 16


VECTOR_BYTES, REGISTERS = _vector_unit()
INT32, INT64 = ir.IntType(32), ir.IntType(64)


class Vector(types.Type):  # type: ignore[misc]
    """Numba's type for `count` lanes of `dtype`."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


register_model(Vector)(_VectorModel)


def vector_of(array: Any) -> Vector:
    """The widest vector of an array type's elements."""
    return Vector(array.dtype, VECTOR_BYTES * 8 // array.dtype.bitwidth)


def emit_splat(builder: Any, scalar: Any, count: int) -> Any:
    blank = ir.VectorType(scalar.type, count)(None)
    return builder.shuffle_vector(
        builder.insert_element(blank, scalar, INT32(0)), blank, ir.VectorType(INT32, count)(None)
    )


def emit_llvm(builder: Any, name: str, vector: Any, returns: Any, *args: Any, suffix: str = "") -> Any:
    """Call the LLVM intrinsic `name`, in its form for the IR type `vector`."""
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    full_name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}{suffix}"
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), args)


def emit_mask(builder: Any, count: Any, lanes: int) -> Any:
    """A mask of the first `count` lanes."""
    numbers = ir.VectorType(INT32, lanes)(list(range(lanes)))
    return builder.icmp_signed("<", numbers, emit_splat(builder, builder.trunc(count, INT32), lanes))


def emit_address(context: Any, builder: Any, array: Any, offset: Any, count: Any, lanes: int) -> Any:
    """The address of `array`'s element `offset`, from which `min(count, lanes)` elements are about to be used."""
    if context.enable_boundscheck:
        used = builder.select(builder.icmp_signed("<", count, INT64(lanes)), count, INT64(lanes))
        with builder.if_then(builder.icmp_signed(">", used, INT64(0))):
            for end in (offset, builder.add(offset, builder.sub(used, INT64(1)))):
                cgutils.do_boundscheck(context, builder, end, array.nitems)
    return builder.gep(array.data, [offset])


def emit_load(builder: Any, address: Any, vector: Any, mask: Any = None) -> Any:
    """Load a vector, or only the lanes in `mask` with zeros in the rest."""
    pointer = builder.bitcast(address, vector.as_pointer())
    if mask is None:
        return builder.load(pointer, align=1)
    return emit_llvm(builder, "masked.load", vector, vector, pointer, INT32(1), mask, vector(None), suffix=".p0")


def emit_store(builder: Any, address: Any, value: Any, mask: Any = None) -> None:
    """Store a vector, or only the lanes in `mask`."""
    pointer = builder.bitcast(address, value.type.as_pointer())
    if mask is None:
        builder.store(value, pointer, align=1)
    else:
        emit_llvm(builder, "masked.store", value.type, ir.VoidType(), value, pointer, INT32(1), mask, suffix=".p0")


def _for_first_lanes(builder: Any, count: Any, lanes: int, emit: Callable[[Any], object]) -> None:
    """Emit an access twice: with no mask for a whole vector, since masks are slow on some CPUs, and with one."""
    with builder.if_else(builder.icmp_signed(">=", count, INT64(lanes)), likely=True) as (whole, ragged):
        with whole:
            emit(None)
        with ragged:
            emit(emit_mask(builder, count, lanes))


def _widen(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if isinstance(kind, Vector):
        return value
    return emit_splat(builder, context.cast(builder, value, kind, vector.dtype), vector.count)


def _first_vector(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Vector)), None)


def _operation(function: Callable[..., Any]) -> Any:
    """Numba's `intrinsic`, typed: `function` maps argument types to a signature and a code generator."""
    return intrinsic(function)


@_operation
def lanes(_: Any, array: Any) -> Any:
    """How many of `array`'s elements fill a vector."""
    return types.intp(array), lambda *_: INT64(vector_of(array).count)


@_operation
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """The vector at a flat `offset` of `array`. Lanes from `count` on are zero."""
    vector = vector_of(array)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        source = context.make_array(array)(context, builder, args[0])
        address = emit_address(context, builder, source, args[1], args[2], vector.count)
        kind = context.get_value_type(vector)
        result = cgutils.alloca_once(builder, kind)
        _for_first_lanes(
            builder, args[2], vector.count, lambda mask: builder.store(emit_load(builder, address, kind, mask), result)
        )
        return builder.load(result)

    return (vector(array, types.intp, types.intp), emit) if array.layout == "C" else None


@_operation
def store(_: Any, array: Any, offset: Any, count: Any, vector: Any) -> Any:
    """Write the first `count` lanes of `vector` at a flat `offset` of `array`."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        target = context.make_array(array)(context, builder, args[0])
        address = emit_address(context, builder, target, args[1], args[2], vector.count)
        _for_first_lanes(builder, args[2], vector.count, lambda mask: emit_store(builder, address, args[3], mask))
        return context.get_dummy_value()

    valid = array.layout == "C" and array.mutable and array.dtype == vector.dtype
    return (types.void(array, types.intp, types.intp, vector), emit) if valid else None


@_operation
def prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Ask for the line at a flat `offset` to be brought to the second-level cache. Past the end, it does nothing."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = builder.bitcast(
            builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]]), cgutils.voidptr_t
        )
        signature = ir.FunctionType(ir.VoidType(), [address.type, INT32, INT32, INT32])
        builder.call(
            cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0"),
            [address, INT32(0), INT32(2), INT32(1)],
        )
        return context.get_dummy_value()

    return types.void(array, types.intp), emit


@_operation
def splat(_: Any, array: Any, scalar: Any) -> Any:
    """A vector of `array`'s elements with `scalar` in every lane."""
    vector = vector_of(array)
    return vector(array, scalar), lambda context, builder, _, args: _widen(context, builder, args[1], scalar, vector)


@_operation
def ramp(_: Any, array: Any, first: Any, step: Any) -> Any:
    """`first + step * lane` in int32, with as many lanes as a vector of `array`'s elements."""
    vector = Vector(types.int32, vector_of(array).count)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        start, stride = (_widen(context, builder, value, kind, vector) for value, kind in zip(args[1:], (first, step)))
        return builder.add(start, builder.mul(stride, start.type([*range(vector.count)])))

    return vector(array, first, step), emit


@_operation
def every_other(_: Any, low: Any, high: Any) -> Any:
    """The even lanes of two vectors that lay side by side."""
    evens = ir.VectorType(INT32, low.count)([*range(0, 2 * low.count, 2)])
    return low(low, high), lambda context, builder, _, args: builder.shuffle_vector(*args, evens)


@_operation
def select(_: Any, mask: Any, yes: Any, no: Any) -> Any:
    """`np.where` on lanes. At least one of the two choices is a vector."""
    vector = _first_vector(yes, no)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        choices = [_widen(context, builder, value, kind, vector) for value, kind in zip(args[1:], (yes, no))]
        return builder.select(args[0], *choices)

    return vector(mask, yes, no), emit


@_operation
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the CPU has one."""
    vector = _first_vector(a, b, c)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        values = [_widen(context, builder, value, kind, vector) for value, kind in zip(args, (a, b, c))]
        return emit_llvm(builder, "fmuladd", values[0].type, values[0].type, *values)

    return vector(a, b, c), emit


@_operation
def sqrt(_: Any, x: Any) -> Any:
    """The square root of each lane."""
    return x(x), lambda _, builder, __, args: emit_llvm(builder, "sqrt", args[0].type, args[0].type, args[0])


@_operation
def power_of_two(_: Any, n: Any) -> Any:
    """`2 ** n` for float32 lanes that hold whole numbers from -127, which gives 0, to 127."""

    def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
        integers = ir.VectorType(INT32, n.count)
        biased = builder.add(builder.fptosi(args[0], integers), integers([127] * n.count))
        return builder.bitcast(builder.shl(biased, integers([23] * n.count)), args[0].type)

    return (n(n), emit) if n.dtype == types.float32 else None


@_operation
def transpose_square(
    _: Any, source: Any, at: Any, source_step: Any, target: Any, to: Any, target_step: Any, rows: Any, columns: Any
) -> Any:
    """Transpose up to a vector's worth of `rows` and of `columns`, from `source[at]` to `target[to]`."""
    side = vector_of(source).count

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        arrays = [context.make_array(kind)(context, builder, args[i]) for kind, i in [(source, 0), (target, 3)]]
        vector, (height, width) = context.get_value_type(vector_of(source)), args[6:]

        def transpose(whole: bool) -> None:
            def place(which: int, line: int, lines: Any, length: Any) -> tuple[Any, Any]:
                count = (
                    INT64(side)
                    if whole
                    else builder.select(builder.icmp_signed("<", INT64(line), lines), length, INT64(0))
                )
                offset = builder.add(args[3 * which + 1], builder.mul(args[3 * which + 2], INT64(line)))
                return emit_address(context, builder, arrays[which], offset, count, side), None if whole else emit_mask(
                    builder, count, side
                )

            places = [place(0, i, height, width) for i in range(side)]
            values = [emit_load(builder, address, vector, mask) for address, mask in places]
            # Interleaving the first half of the rows with the second, log2(side) times over, transposes them.
            halves = [
                ir.VectorType(INT32, side)([half + k // 2 + k % 2 * side for k in range(side)])
                for half in (0, side // 2)
            ]
            for _ in range(side.bit_length() - 1):
                values = [
                    builder.shuffle_vector(*pair, half) for pair in zip(values, values[side // 2 :]) for half in halves
                ]
            for j, value in enumerate(values):
                address, mask = place(1, j, width, height)
                emit_store(builder, address, value, mask)

        fits = builder.and_(*(builder.icmp_signed(">=", n, INT64(side)) for n in (height, width)))
        with builder.if_else(fits, likely=True) as (whole, ragged):
            with whole:
                transpose(True)
            with ragged:
                transpose(False)
        return context.get_dummy_value()

    return types.void(source, types.intp, types.intp, target, *[types.intp] * 4), emit


def _across_lanes(combine: Callable[[Any, Any, Any], Any]) -> Any:
    def reduce(_: Any, x: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, args: Any) -> Any:
            value, half = args[0], x.count
            while half := half // 2:
                swapped = ir.VectorType(INT32, x.count)([lane ^ half for lane in range(x.count)])
                value = combine(builder, value, builder.shuffle_vector(value, value, swapped))
            return builder.extract_element(value, INT32(0))

        return x.dtype(x), emit

    return _operation(reduce)


lane_sum = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
lane_max = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


@_operation
def first_lanes(_: Any, array: Any, count: Any) -> Any:
    """A mask of the lanes that `load(array, offset, count)` fills."""
    lanes = vector_of(array).count
    return Vector(types.boolean, lanes)(array, types.intp), lambda _, builder, __, args: emit_mask(
        builder, args[1], lanes
    )


def _define_operator(symbol: Any, emit: Callable[[Any, Any, Any], Any], compares: bool = False) -> None:
    def result_type(a: Any, b: Any) -> Any:
        vector = _first_vector(a, b)
        return Vector(types.boolean, vector.count) if vector is not None and compares else vector

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = _first_vector(*signature.args)
        return emit(builder, *(_widen(context, builder, *operand, vector) for operand in zip(args, signature.args)))

    type_callable(symbol)(lambda _: result_type)
    for operands in [(Vector, Vector), (Vector, types.Number), (types.Number, Vector)]:
        lower_builtin(symbol, *operands)(lower)


def _define_comparison(symbol: Any, sign: str) -> None:
    # As in NumPy, a comparison with NaN is false, except for `!=`.
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    _define_operator(symbol, lambda builder, a, b: compare(builder, sign, a, b), compares=True)


for _name, _instruction in {
    "add": "fadd",
    "sub": "fsub",
    "mul": "fmul",
    "truediv": "fdiv",
    "or": "or_",
    "and": "and_",
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        _define_operator(getattr(operator, _form), getattr(ir.IRBuilder, _instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define_comparison(getattr(operator, _name), _sign)
