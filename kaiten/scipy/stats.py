"""`scipy.stats`, with derivatives of the most used distributions and statistics. `docs/scipy.md` lists them.

>>> from kaiten.scipy import stats
>>> print(kt.grad(lambda scale: stats.norm(1, scale).logpdf(4))(2.0))
0.625
"""

import sys as _sys

from ._mirror import mirror as _mirror

__getattr__, __dir__, __all__ = _mirror(__name__, "stats")

# In autograd and JAX each distribution is a module, so programs say `import ...stats.multivariate_normal as mvn`.
from ..functions.scipy_api.stats import LAWS as _LAWS  # noqa: E402  (after the mirror has said if SciPy is missing)

_sys.modules.update({f"{__name__}.{name}": __getattr__(name) for name in _LAWS})
