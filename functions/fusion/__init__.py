"""Ops that do the work of several. They exist only as kernels, for `kt.compile` to put in the place of those."""
