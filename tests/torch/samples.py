"""Runs the samples from PyTorch's own test suite through the mirror, by PyTorch's names.

Each operator is called as a function, under its other names, as a method and in place. Shapes, dtypes and values must
agree for each of `DTYPES`, and gradients for the first. Where random numbers are drawn, only shapes and dtypes can.
A fixed spread of the samples is taken, unless KAITEN_ALL_SAMPLES is set. `excuses` says how to make an exception.
"""

import functools
import itertools
import os
import re
import types

import numpy as np

import kaiten as kt
import kaiten.torch as mirror
from tests.helpers import normal
from tests.nn.operator_samples import databases, listed, quietly
from tests.torch.excuses import excuses_for

real = databases()[0]

ALL = bool(os.environ.get("KAITEN_ALL_SAMPLES"))
DTYPES = real.float64, real.float32, real.int64, real.bool
TOLERANCES = {8: 1e-8, 4: 2e-4, 2: 1e-2}  # by the size of a real number


def find(torch, name):
    """The function of that name, or failing that the method or the property."""
    return _function(torch, name) or _method(torch, name)


def _function(torch, name):
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), torch)
    return found if callable(found) else None


def _method(torch, name):
    if not hasattr(torch.Tensor, name):
        return None
    if not callable(getattr(torch.Tensor, name)):
        return lambda x: getattr(x, name)
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def _through(torch, op):
    """Some entries wrap their operator, to rearrange a sample's arguments. The wrapper is shown this `torch`."""
    wrapper = op.op
    if not isinstance(wrapper, types.FunctionType) or not wrapper.__module__.startswith("torch.testing"):
        return find(torch, op.name)
    names = wrapper.__globals__ | dict(torch=torch, wrapper_set_seed=lambda f, *args, **kwargs: f(*args, **kwargs))
    copy = types.FunctionType(wrapper.__code__, names, None, wrapper.__defaults__, wrapper.__closure__)
    copy.__kwdefaults__ = wrapper.__kwdefaults__
    return copy


def full_name(op):
    return f"{op.name}.{op.variant_test_name}".rstrip(".")


def offered():
    """The entries for all that the mirror has."""
    return [op for op in databases()[1].values() if find(real, op.name) and find(mirror, op.name)]


def is_differentiated(op):
    """Whether `check` insists on comparing a gradient."""
    waived = [e for e in excuses_for(op.name, full_name(op)) if e.kind in ("differs", "gradient") and not e.when]
    return op.supports_autograd and real.float64 in op.supported_dtypes("cpu") and not waived


def _converted(torch, value):
    """Arguments for one call, with a new leaf for each tensor."""
    if isinstance(value, real.Tensor):
        if torch is real:
            return value.detach().clone().requires_grad_(value.requires_grad)
        return mirror.from_numpy(value.detach().clone().numpy(force=True)).requires_grad_(value.requires_grad)
    if isinstance(value, real.dtype | real.layout | real.memory_format):
        return getattr(torch, str(value).removeprefix("torch."))
    if isinstance(value, real.device):
        return torch.device(value.type)
    if isinstance(value, real.Size):
        return torch.Size(value)
    if isinstance(value, dict):
        return {name: _converted(torch, item) for name, item in value.items()}
    return type(value)(_converted(torch, item) for item in value) if type(value) in (tuple, list) else value


def _leaves(value):
    if isinstance(value, dict | tuple | list):
        return [x for item in (value.values() if isinstance(value, dict) else value) for x in _leaves(item)]
    return [value]


def _tensors(value):
    return [x for x in _leaves(value) if isinstance(x, real.Tensor | mirror.Tensor)]


def _tracked(value):
    return [x for x in _leaves(value) if getattr(x, "requires_grad", False)]


def _close(got, expected, tolerance, what):
    if expected.dtype.kind not in "fc":
        return np.testing.assert_array_equal(got, expected, what, strict=True)
    bound = max(tolerance, TOLERANCES[expected.real.dtype.itemsize])
    scale = np.abs(expected[np.isfinite(expected)]).mean(dtype=float) if np.isfinite(expected).any() else 0
    np.testing.assert_allclose(got, expected, bound, bound * np.clip(scale, 0.1, 1e3), err_msg=what, strict=True)


def _compare_values(got, expected, has_numbers, tolerance):
    for y, wanted in zip(_leaves(got), _leaves(expected), strict=True):
        if not isinstance(wanted, real.Tensor):
            assert (type(y), y) == (type(wanted), wanted) or wanted != wanted
            continue
        assert isinstance(y, mirror.Tensor), f"got {type(y)}"
        mine, theirs = ((tuple(x.shape), str(x.dtype), x.requires_grad) for x in (y, wanted))
        assert mine == theirs, f"got {mine}, expected {theirs}"
        if has_numbers:
            _close(y.numpy(force=True), wanted.numpy(force=True), tolerance, "the values")


def _compare_gradients(got, expected, inputs, their_inputs, tolerance):
    loss = their_loss = 0
    for seed, (y, wanted) in enumerate(zip(_tracked(got), _tracked(expected))):
        weights = np.asarray(normal(*y.shape, seed=seed))
        weights = np.asarray(np.exp(1j * weights)) if wanted.is_complex() else weights
        with np.errstate(all="ignore"):
            loss = loss + (y._x * weights).real.sum()
        their_loss = their_loss + (wanted * real.from_numpy(weights)).real.sum()
    try:
        slopes = quietly(real.autograd.grad, their_loss, their_inputs, materialize_grads=True)
    except RuntimeError:  # PyTorch has no derivative here
        return False
    narrow = max(TOLERANCES[y.real.element_size()] for y in _tracked(expected))
    for mine, theirs in zip(kt.gradients(loss, [x._x for x in inputs]), slopes, strict=True):
        _close(np.asarray(mine), theirs.to_dense().numpy(force=True), max(tolerance, narrow), "a gradient")
    return True


def _compare_memory(got, expected, arguments, their_arguments):
    """A write to a result must reach the arguments that it reaches in PyTorch, and no others."""
    for y, wanted in zip(_tensors(got), _tensors(expected), strict=True):
        for x, theirs in zip(_tensors(arguments), _tensors(their_arguments), strict=True):
            is_shared = np.shares_memory(wanted.numpy(force=True), theirs.numpy(force=True))
            if np.shares_memory(y.numpy(force=True), x.numpy(force=True)) != is_shared:
                assert is_shared or wanted.is_conj(), "the result shares memory with an argument"
                assert not is_shared or _refuses_writes(y), "the result should share memory with an argument"


def _refuses_writes(y):
    try:
        y.detach()[...] = y.detach().clone()
    except (RuntimeError, ValueError):
        return True
    return False


def _in_place(torch, name):
    def call(x, *args, **kwargs):
        changed = x.clone()
        assert getattr(changed, f"{name}_")(*args, **kwargs) is changed
        return changed

    return call


def _forms(op):
    """Ways to call the operator in either library. PyTorch's having a method obliges the mirror to."""
    yield "function", lambda torch: _through(torch, op)
    for name in [op.name, *(alias.name for alias in op.aliases)]:
        if name != op.name and _function(mirror, name):
            yield name, functools.partial(_function, name=name)
        if _method(real, name) and _function(real, name):
            yield f"Tensor.{name}", functools.partial(_method, name=name)
        if _method(real, f"{name}_"):
            yield f"Tensor.{name}_", functools.partial(_in_place, name=name)


def _samples(op, dtype, first):
    made = functools.partial(op.sample_inputs, "cpu", dtype, requires_grad=first and op.supports_autograd)
    samples = listed(lambda: itertools.islice(made(), None if ALL else 400 if first else 24))
    count = len(samples) if ALL else min(len(samples), 20 if first else 4)
    return [samples[round(place)] for place in np.linspace(0, len(samples) - 1, count)]


def _label(value):
    if isinstance(value, real.Tensor):
        return f"{str(value.dtype)[6:]}{list(value.shape)}"
    if isinstance(value, dict):
        return ", ".join(f"{name}={_label(item)}" for name, item in value.items())
    return f"({', '.join(map(_label, value))})" if type(value) in (tuple, list) else repr(value)


def _run(op, form, given, excuses):
    """Compare one call, and say what was compared."""
    (their_args, their_kwargs), state = _converted(real, given), real.get_rng_state()
    try:
        expected = quietly(form(real), *their_args, **their_kwargs)
    except (RuntimeError, TypeError, ValueError, IndexError, AttributeError):  # a sample need not suit every form
        return "nothing"
    is_random = not real.equal(state, real.get_rng_state()) or op.has_nondeterministic_output
    args, kwargs = _converted(mirror, given)
    assert form(mirror), "the mirror lacks this form"
    got = quietly(form(mirror), *args, **kwargs)
    if hasattr(expected, "n_fields"):
        assert got._fields == type(expected).__match_args__
    for view in (e.detail for e in excuses if e.kind == "compared"):
        got, expected = view(mirror, got, *args, **kwargs), view(real, expected, *their_args, **their_kwargs)
    tolerance = max([e.detail for e in excuses if e.kind == "within"], default=0)
    _compare_values(got, expected, not is_random, tolerance)
    if is_random:
        return "shapes"
    if not any(e.kind == "compared" for e in excuses):
        _compare_memory(got, expected, [args, kwargs], [their_args, their_kwargs])
        _compare_values(_tensors([args, kwargs]), _tensors([their_args, their_kwargs]), True, tolerance)  # if changed
    if _tracked(expected) and not any(e.kind == "gradient" for e in excuses):
        inputs = _tracked([args, kwargs]), _tracked([their_args, their_kwargs])
        return "gradients" if _compare_gradients(got, expected, *inputs, tolerance) else "values"
    return "values"


def check(op, dtypes=DTYPES):
    excuses, forms, compared = excuses_for(op.name, full_name(op)), [*_forms(op)], set()
    supported = [dtype for dtype in dtypes if dtype in op.supported_dtypes("cpu")] or [real.complex128]
    for dtype in supported:
        for number, sample in enumerate(_samples(op, dtype, dtype in (real.float64, real.complex128))):
            given = (sample.input, *sample.args), sample.kwargs
            own = [e for e in excuses if e.kind != "refused" and (not e.when or e.when(*given[0], **given[1]))]
            if any(e.kind == "differs" for e in own):
                continue
            others = forms[1:] if ALL or (number == 1 and dtype is supported[0]) else forms[1:][number : number + 1]
            for name, form in [forms[0], *others]:
                try:
                    with real.random.fork_rng([]):
                        compared.add(_run(op, form, given, own))
                except Exception as error:
                    found = [e for e in excuses if e.kind == "refused" and re.search(e.detail, str(error))]
                    if isinstance(error, AssertionError) or not found:
                        error.add_note(f"as {name}, on the sample {_label(given)}")
                        raise
    if not any(e.kind == "differs" and not e.when for e in excuses):
        assert compared - {"nothing"}, "no sample was compared"
    assert "gradients" in compared or not is_differentiated(op), "no gradient was compared"
