"""SciPy's solvers, whose answers depend on tracked values that a user's function holds in `args` or in a closure.

Each works in two stages. SciPy finds the answer on plain numbers (`running`). Then the function is evaluated on the
tape, at that answer, to make a term whose value is 0 and whose derivatives are the answer's (`changes`). Nothing is
left for backward to run again, so the function's variables may be bound anew in the meantime, as in a loop.
"""
