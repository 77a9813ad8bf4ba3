"""The tape, and nothing else. Read `array`, `function` and `tape`: they hold all of recording and of backward.

Each module's `__all__` is what other packages may use. None of them touches a private member of a class from here.
"""

from . import outputs, views  # noqa: F401  (each fills in its part of `table.METHODS`)
