"""Every operator that the mirror offers gives what PyTorch's does, on PyTorch's own samples."""

import pytest

from tests.torch.samples import check, full_name, is_differentiated, offered


@pytest.mark.parametrize("op", offered(), ids=full_name)
def test_operator(op):
    check(op)


def test_three_hundred_are_differentiated():
    """Other names and variants of an operator do not count."""
    assert len({op.name for op in offered() if is_differentiated(op)}) >= 300
