"""Copies of well-known models import these even when they download nothing, so only a call is refused."""

from typing import Any, NoReturn

from ._paths import missing
from ._tensor import lacks


def load_state_dict_from_url(url: str, *_: Any, **__: Any) -> NoReturn:
    lacks(f"downloads by address; fetch {url} yourself, and read it with torch.load")


__all__ = ["load_state_dict_from_url"]
__getattr__ = missing(__name__)
