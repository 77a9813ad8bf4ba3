"""What the notebooks share: the check that follows each exercise, and a view of source code."""

import inspect
import textwrap

from IPython.display import Markdown


def check(test):
    """Say whether `test()` is true. An exercise that still has `...` in it is not an error."""
    try:
        right = bool(test())
    except Exception as error:
        print("Not solved yet" + ("" if "ellipsis" in str(error) else f": {error}"))
    else:
        print("Right!" if right else "Not solved yet")


def source(function):
    return Markdown(f"```python\n{textwrap.dedent(inspect.getsource(function))}```")
