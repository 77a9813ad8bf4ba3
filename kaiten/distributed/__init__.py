"""Data-parallel training on MPI. `mpiexec -n 4 python train.py` runs four ranks, and `python train.py` runs one.

The first use of any name here joins the job. From then on `Batches` gives each rank its part of every batch, the ranks
on one host share its cores, and an exception on one rank ends them all.
"""

from .data_parallel import DataParallel
from .job import join as _join

__all__ = ["DataParallel", "rank", "size"]


def rank() -> int:
    """This process's number, from 0 to `size() - 1`."""
    return _join().rank


def size() -> int:
    """How many processes `mpiexec` started, or 1 without it."""
    return _join().size
