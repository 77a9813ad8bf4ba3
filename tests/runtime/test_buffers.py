import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from kaiten.runtime import buffers, elementwise
from tests.runtime.interrupting import at_every_step


def held(lender):
    return sum(len(block) for shelf in lender.shelves.values() for _, block in shelf.blocks.values())


def test_memory_is_reused_but_never_while_a_view_lives():
    first = buffers.empty((300, 301), np.float32)
    address, view = first.ctypes.data, first.T[5:].reshape(-1, 2, 150)[::2]
    del first
    second = buffers.empty((300, 301), np.float32)
    assert not np.shares_memory(second, view)
    del view
    assert buffers.empty((300, 301), np.float32).ctypes.data == address


def test_changing_sizes_do_not_pile_up():
    lender = buffers._Lender()
    for size in range(1 << 16, 1 << 22, 1 << 16):
        lender.lend(size)
        assert held(lender) <= 1.1 * size


def test_a_copy_keeps_the_layout():
    a = np.arange(80_000.0).reshape(10, 20, 20, 20).transpose(0, 3, 1, 2)
    assert elementwise.copy(a).strides == a.strides
    np.testing.assert_array_equal(elementwise.copy(a), a)


def test_long_loans_neither_pass_the_cap_nor_stop_reuse(monkeypatch):
    monkeypatch.setattr(buffers, "MOST_BYTES", 1000)
    lender = buffers._Lender()
    loans = [lender.lend(size) for size in [100] * 30 + [2000]]
    block = weakref.ref(lender.lend(200).base.obj)
    assert lender.lend(200).base.obj is block()
    loans.clear()
    assert held(lender) <= 1000


def test_threads_never_share_a_block():
    lender = buffers._Lender()

    def borrow(mark):
        for turn in range(2000):
            loan = lender.lend(4096 << turn % 5)
            loan[:] = mark
            assert (loan == mark).all()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(borrow, range(4)))


def test_the_pool_survives_an_interrupt_anywhere(monkeypatch):
    monkeypatch.setattr(buffers, "MOST_BYTES", 1000)

    def work():
        for sizes in [100, 100], [100], [300], [600, 600]:
            [lender.lend(size) for size in sizes]

    lender = buffers._Lender()
    for _ in at_every_step(work, buffers):
        assert all(len(shelf.blocks) <= len(shelf.returned) for shelf in lender.shelves.values())  # none is lost
        assert len({loan.ctypes.data for loan in list(map(lender.lend, [100, 100, 100, 300, 300]))}) == 5
        lender = buffers._Lender()
