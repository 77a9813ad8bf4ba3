"""Compare a function or a layer with PyTorch on the samples from PyTorch's own test suite.

    check_operator("nn.functional.linear")    # F.linear
    check_layer("Linear")                     # nn.Linear

Values and gradients must agree in float64, and kaiten must raise for whatever PyTorch lists as an error. Each exception
is given with its reason, and must apply to some sample:

- `refused`: `{pattern in kaiten's error: reason}`, for samples that only PyTorch takes.
- `accepted`: `{pattern in PyTorch's error: reason}`, for its errors that kaiten takes.
- `skipped`: `{reason: test(*args, **kwargs)}`, for samples on which the two differ. The test sees kaiten's arguments.
"""

import functools
import os
import re
import warnings
from unittest import mock

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn
from kaiten.support import trees
from tests.helpers import close, normal

SPELLINGS = {"dim": "axis", "keepdim": "keepdims", "start_dim": "start_axis", "end_dim": "end_axis", "input": "x"}
ERRORS = ValueError, TypeError, IndexError


@functools.cache
def databases():
    """Left to itself, this import changes the environment, the warning filters, and settings of both libraries."""
    torch, _ = pytest.importorskip("torch"), pytest.importorskip("expecttest")
    from hypothesis import settings

    with (
        warnings.catch_warnings(action="ignore"),
        mock.patch.dict(os.environ),
        mock.patch.object(torch.backends, "disable_global_flags"),
    ):
        from torch.testing._internal.common_methods_invocations import op_db
        from torch.testing._internal.common_modules import module_db
    settings.load_profile("kaiten")
    return torch, {(op.name, op.variant_test_name): op for op in op_db}, {info.name: info for info in module_db}


def _ours(value):
    """One of PyTorch's arguments, or a container of them, as kaiten takes it."""
    torch = databases()[0]
    if isinstance(value, torch.Tensor):
        return kt.array(value.detach().numpy(), requires_grad=value.requires_grad)
    if isinstance(value, dict):
        return {SPELLINGS.get(name, name): _ours(item) for name, item in value.items()}
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_ours, value))
    return value


def _theirs(value):
    """The same arguments with a new leaf for each tensor, since a sample may hold one twice, or update it."""
    torch = databases()[0]
    if isinstance(value, torch.Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    if isinstance(value, dict):
        return {name: _theirs(item) for name, item in value.items()}
    return type(value)(map(_theirs, value)) if type(value) in (tuple, list) else value


def _tracked(value):
    if isinstance(value, dict | tuple | list):
        return [x for item in (value.values() if isinstance(value, dict) else value) for x in _tracked(item)]
    return [value] if getattr(value, "requires_grad", False) else []


def _compare(got, expected, inputs, their_inputs, tolerance):
    got, expected = ([y for y in trees.leaves(ys) if y is not None] for ys in (got, expected))
    loss = their_loss = 0
    for y, wanted in zip(got, expected, strict=True):
        close(y, wanted.detach().numpy(), tolerance)
        assert y.dtype == wanted.detach().numpy().dtype
        if wanted.requires_grad:
            weights = np.asarray(normal(*y.shape, seed=1))
            loss, their_loss = loss + (y * weights).sum(), their_loss + (wanted * wanted.new_tensor(weights)).sum()
    if isinstance(loss, kt.NdArray):
        wanted = databases()[0].autograd.grad(their_loss, their_inputs, materialize_grads=True)
        for mine, theirs in zip(kt.gradients(loss, inputs), wanted, strict=True):
            close(mine, theirs.numpy(), tolerance)


class _Exceptions:
    def __init__(self, refused=(), accepted=(), skipped=()):
        self.refused, self.accepted, self.skipped = refused, accepted, dict(skipped)
        self.unused, self.compared = {*refused, *accepted, *skipped}, 0

    def _excuse(self, found):
        self.unused -= set(found)
        return bool(found)

    def sample(self, label, args, kwargs, compare):
        if self._excuse([reason for reason, test in self.skipped.items() if test(*args, **kwargs)]):
            return
        try:
            compare()
            self.compared += 1
        except Exception as error:
            if not (isinstance(error, ERRORS) and self._excuse([p for p in self.refused if re.search(p, str(error))])):
                error.add_note(f"on the sample {label}")
                raise

    def error(self, label, message, run):
        if not self._excuse([pattern for pattern in self.accepted if re.search(pattern, str(message))]):
            try:
                run()
            except ERRORS:
                return
            pytest.fail(f"no error for {label}, where PyTorch says: {message}")

    def finish(self):
        assert self.compared
        assert not self.unused, f"these apply to no sample: {self.unused}"


def _label(*arguments):
    return str(trees.map_leaves(lambda x: f"array{x.shape}" if isinstance(x, kt.NdArray) else x, arguments))


def listed(make, *args, **kwargs):
    torch = databases()[0]
    with torch.random.fork_rng([]), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        return list(make(*args, **kwargs)) if make else []


def quietly(function, *args, **kwargs):
    with warnings.catch_warnings(action="ignore"):
        return function(*args, **kwargs)


def check_operator(name, function=None, *, variant="", reference=None, tolerance=1e-9, **exceptions):
    """`function` defaults to the namesake in `F`, and `reference` to PyTorch's operator."""
    torch, operators, _ = databases()
    op, exceptions = operators[name, variant], _Exceptions(**exceptions)
    function = function or getattr(F, name.split(".")[-1])

    def compare(theirs, args, kwargs):
        got, expected = function(*args, **kwargs), quietly(reference or op, *theirs[0], **theirs[1])
        _compare(got, expected, _tracked([args, kwargs]), _tracked(theirs), tolerance)

    for sample in listed(op.sample_inputs, "cpu", torch.float64, requires_grad=op.supports_autograd):
        ours = _ours(theirs := _theirs([(sample.input, *sample.args), sample.kwargs]))
        exceptions.sample(_label(*ours), *ours, functools.partial(compare, theirs, *ours))
    for case in listed(op.error_inputs_func and op.error_inputs, "cpu"):
        args, kwargs = _ours([(case.sample_input.input, *case.sample_input.args), case.sample_input.kwargs])
        exceptions.error(_label(args, kwargs), case.error_regex, functools.partial(function, *args, **kwargs))
    exceptions.finish()


def check_layer(name, layer=None, *, training=True, tolerance=1e-9, **exceptions):
    """`layer` defaults to the namesake in `nn`. A test in `skipped` is given the arguments of the constructor."""
    torch, _, layers = databases()
    info, exceptions, layer = layers[f"nn.{name}"], _Exceptions(**exceptions), layer or getattr(nn, name)
    options = dict(device="cpu", dtype=torch.float64, training=training)

    def arguments(given):
        return _theirs([given.args, {k: v for k, v in given.kwargs.items() if k not in ("device", "dtype")}])

    def run(case):
        (args, kwargs), inputs = _ours(arguments(case.constructor_input)), arguments(case.forward_input)
        ours, my_inputs = layer(*args, **kwargs).astype(np.float64).train(training), _ours(inputs)
        return ours, my_inputs, inputs

    def compare(case):
        (ours, my_inputs, inputs), (args, kwargs) = run(case), arguments(case.constructor_input)
        theirs = quietly(info.module_cls, *args, **kwargs).double().train(training)
        assert list(ours.state_dict()) == list(theirs.state_dict())
        ours.load_state_dict({key: value.numpy() for key, value in theirs.state_dict().items()})
        got, expected = ours(*my_inputs[0], **my_inputs[1]), quietly(theirs, *inputs[0], **inputs[1])
        tracked = _tracked([my_inputs, [*ours.parameters()]]), _tracked([inputs, [*theirs.parameters()]])
        _compare(got, expected, *tracked, tolerance)

    def fail(case):
        if case.forward_input is None:
            args, kwargs = _ours(arguments(case.constructor_input))
            layer(*args, **kwargs)
        else:
            ours, (args, kwargs), _ = run(case)
            ours(*args, **kwargs)

    def label(case):
        return _label(*[_ours(arguments(given)) for given in (case.constructor_input, case.forward_input) if given])

    for case in listed(info.module_inputs_func, info, requires_grad=True, **options):
        if case.forward_input is not None:
            exceptions.sample(label(case), *_ours(arguments(case.constructor_input)), functools.partial(compare, case))
    for case in listed(info.module_error_inputs_func, info, requires_grad=False, **options):
        given = case.module_error_input
        exceptions.error(label(given), case.error_regex, functools.partial(fail, given))
    exceptions.finish()
