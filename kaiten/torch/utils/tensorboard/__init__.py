"""Logs for TensorBoard. As in PyTorch, importing `SummaryWriter` needs the `tensorboard` package."""

from typing import Any

from ....support.extras import require
from ..._paths import alias, missing
from . import _writer


def __getattr__(name: str) -> Any:
    if name != "SummaryWriter":
        return missing(__name__)(name)
    require("tensorboard", "tensorboard")
    return _writer.SummaryWriter


alias("utils.tensorboard.writer", __name__)
