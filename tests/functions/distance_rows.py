"""The rows for `scipy.spatial.distance`."""

from tests.functions.table import each, positive, rows

# Some of SciPy's give a Python float, whatever the dtype.
_SMOOTH = "sqeuclidean euclidean cityblock chebyshev braycurtis canberra correlation cosine"
each("sp.spatial.distance.$(a, b, c) * np.ones(1)", _SMOOTH + " seuclidean", (3,), (3,), positive(3))
rows("sp.spatial.distance.minkowski(a, b, 3, c) * np.ones(1)", (3,), (3,), positive(3))
rows("sp.spatial.distance.mahalanobis(a, b, c @ c.T)", (2,), (2,), (2, 2))
rows("sp.spatial.distance.jensenshannon(a, b, axis=1, keepdims=True)", positive(2, 3), positive(2, 3, seed=1))
each("sp.spatial.distance.cdist(a, b, '$')", "euclidean sqeuclidean cityblock cosine", (2, 2), (3, 2))
each("sp.spatial.distance.pdist(a, '$')", "euclidean sqeuclidean seuclidean chebyshev correlation", (3, 3))
rows("sp.spatial.distance.cdist(a, b, w=c)", (2, 2), (1, 2), positive(2))
rows("sp.spatial.distance.pdist(a, 'mahalanobis')", (4, 2))
rows("sp.spatial.distance.squareform(a); sp.spatial.distance.squareform(np.outer(a, a), checks=False)", (3,))
