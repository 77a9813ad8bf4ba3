import importlib

import pytest

from tests.torch.both import both_raise, real, same

importlib.import_module(f"{real.__name__}.nn.utils.prune")

START = """
P, m, n = nn.utils.prune, nn.Conv2d(3, 5, 2), nn.Linear(5, 4)
for p in *m.parameters(), *n.parameters(): p.data = r(*p.shape)
both, o = [(m, "weight"), (n, "weight"), (n, "bias")], torch.optim.SGD(m.parameters(), 0.01)
class Alternate(P.BasePruningMethod):
    PRUNING_TYPE = "unstructured"
    def compute_mask(self, t, default_mask):
        (mask := default_mask.clone()).view(-1)[::2] = 0
        return mask
"""
TRAIN = """
for _ in range(2): (y := m(r(1, 3, 2, 2))).square().sum().backward(); o.step()
y, m.state_dict(), n.state_dict(), n.weight, P.is_pruned(nn.Sequential(m))
"""


@pytest.mark.parametrize(
    "line",
    [
        "P.identity(m, 'bias')",
        "P.l1_unstructured(P.l1_unstructured(m, 'weight', 0.3), 'weight', 7); P.l1_unstructured(m, 'bias', 0)",
        "P.l1_unstructured(m, 'bias', 2, importance_scores=r(5)); P.custom_from_mask(m, 'bias', r(5) > 0)",
        "P.ln_structured(m, 'weight', 0.4, 2, 0); P.ln_structured(m, 'weight', 1, 1, 0)",
        "P.l1_unstructured(m, 'weight', 0.5); P.ln_structured(m, 'weight', 1, float('inf'), -3)",
        "for _ in 0, 1: P.global_unstructured(both, pruning_method=P.L1Unstructured, amount=0.3)",
        "P.remove(P.l1_unstructured(m, 'weight', 0.5), 'weight')",
        "Alternate.apply(m, 'weight'); Alternate.apply(m, 'weight')",
        "n.weight.data = P.L1Unstructured(0.5).prune(n.weight.data)",
    ],
)
def test_as_in_pytorch(line):
    same(START + line + TRAIN, 1e-4)


def test_random_pruning_takes_its_share():
    lines = "P.random_unstructured(m, 'weight', 0.3); P.random_structured(n, 'weight', 2, 1)\n"
    same(f"{START}{lines}m.weight_mask.sum(), n.weight_mask.sum(0).sort().values")


@pytest.mark.parametrize(
    "line",
    [
        *("P.l1_unstructured(m, 'bias', 6)", "P.l1_unstructured(m, 'bias', 1.5)", "P.remove(m, 'bias')"),
        *("P.ln_structured(m, 'bias', 1, 1, 0)", "P.global_unstructured(both, P.RandomStructured, amount=1)"),
    ],
)
def test_bad_arguments(line):
    both_raise(START + line)
