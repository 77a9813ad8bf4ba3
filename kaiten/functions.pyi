from functions import *  # noqa: F403
from functions import _ops as _ops
