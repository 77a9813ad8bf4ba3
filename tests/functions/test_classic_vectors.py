"""The answers of Caffe, TensorFlow and PyTorch. `tests/vectors/classic/README.md` has the format."""

import json

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from tests.helpers import ROOT

FOLDER = ROOT / "tests/vectors/classic"
CASES = json.loads((FOLDER / "cases.json").read_text("utf-8"))["cases"]
with np.load(FOLDER / "arrays.npz") as archive:
    ARRAYS = dict(archive)


class Replay(np.random.Generator):
    """Hands out the draws that the other implementation made."""

    def __init__(self, draws):
        super().__init__(np.random.PCG64())
        self.draws = draws

    def random(self, size=None, dtype=float):
        return np.reshape(self.draws, size).astype(dtype)


def max_pool2d(p, x):
    y, mask = F.max_pool2d(x, p["kernel"], p["stride"], p["pad"], ceil_mode=p["ceil_mode"], return_indices=True)
    return dict(y=y, mask=mask)


def avg_pool2d(p, x):
    return F.avg_pool2d(
        x, p["kernel"], p["stride"], p["pad"], p["ceil_mode"], p["count_include_pad"], activation=p["activation"]
    )


def stochastic_pool2d(p, x, u=None):
    if not p["train"]:
        return F.stochastic_pool2d(x, p["kernel"], p["stride"], False)
    y, mask = F.stochastic_pool2d(x, p["kernel"], p["stride"], rng=Replay(u.data), return_indices=True)
    return dict(y=y, mask=mask)


def softmax_loss(p, x, label):
    y, prob = F.softmax_loss(x, label, **p, return_probabilities=True)
    assert not prob.requires_grad
    return dict(y=y, prob=prob)


def sequence_set(p):
    return dict(sequences=kt.array(sorted({tuple(F.pooling_sequence(**p)) for _ in range(4000)})))


OPS = {
    "inner_product": lambda p, x, w, b=None: F.inner_product(x, w, b, p["axis"], p["transpose"]),
    "power": lambda p, x: F.power(x, **p),
    "softmax": lambda p, x: F.softmax(x, **p),
    "softmax_loss": softmax_loss,
    "euclidean_loss": lambda p, x0, x1: F.euclidean_loss(x0, x1),
    "bnll": lambda p, x: F.bnll(x),
    "sigmoid": lambda p, x: F.sigmoid(x),
    "tanh": lambda p, x: F.tanh(x),
    "relu": lambda p, x: F.leaky_relu(x, **p),
    "threshold": lambda p, x: F.threshold(x, **p),
    "dropout": lambda p, x, keep=None: F.dropout(
        x, p["ratio"], p["train"], rng=None if keep is None else Replay(keep.data)
    ),
    "max_pool2d": max_pool2d,
    "avg_pool2d": avg_pool2d,
    "stochastic_pool2d": stochastic_pool2d,
    "eltwise": lambda p, **xs: F.Eltwise(**p)(*[xs[k] for k in sorted(xs, key=lambda k: (k == "coeff", k))]),
    "transpose": lambda p, x: F.transpose(x, p["perm"]),
    "fractional_max_pool2d": lambda p, x, row_seq, col_seq: F.fractional_max_pool2d(
        x, **p, sequences=(row_seq, col_seq)
    ),
    "fractional_avg_pool2d": lambda p, x, row_seq, col_seq: F.fractional_avg_pool2d(
        x, **p, sequences=(row_seq, col_seq)
    ),
    "fractional_sequence": lambda p, r: dict(
        sequences=kt.array([F.pooling_sequence(**p, rng=Replay(each)) for each in r.data])
    ),
    "fractional_sequence_set": sequence_set,
}


def test_every_case_is_here():
    assert len(CASES) == 145


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(either_path, case, dtype):
    given = {role: ARRAYS[key] for role, key in case["inputs"].items()}
    inputs = {
        role: kt.array(a, dtype if a.dtype == np.float32 else None, role in case["grads"]) for role, a in given.items()
    }
    outputs = OPS[case["op"]](case["params"], **inputs)
    outputs = outputs if isinstance(outputs, dict) else {"y": outputs}
    if case["upstream"]:
        assert outputs["y"].dtype == dtype
        outputs["y"].backward(ARRAYS[case["upstream"]["y"]])
    pairs = [(outputs[role].data, ARRAYS[key]) for role, key in case["outputs"].items()]
    for got, expected in pairs + [(inputs[role].grad, ARRAYS[key]) for role, key in case["grads"].items()]:
        assert got.shape == expected.shape
        np.testing.assert_allclose(
            got, expected, **(case["tolerance"][dtype] if expected.dtype.kind == "f" else {"rtol": 0})
        )
    for role, a in given.items():
        np.testing.assert_array_equal(inputs[role].data, a)
