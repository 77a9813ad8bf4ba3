"""What keeps a result from being silently wrong, apart from the tape itself. Importing this puts them in place."""

from . import conversion, unused, user_function  # noqa: F401
