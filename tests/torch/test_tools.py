"""kaiten's own tools take the mirror's tensors and modules."""

import copy
import warnings

import numpy as np
import pytest

import kaiten as kt
import kaiten.torch as torch
from benchmarks.frameworks import FRAMEWORKS
from benchmarks.workloads import WORKLOADS
from kaiten.torch import nn

F = nn.functional


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.drop = nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.Dropout(0.25)
        self.act, self.out = nn.LeakyReLU(0.1), nn.Linear(8, 3)

    def forward(self, x):
        pooled = F.max_pool2d(self.act(self.norm(self.conv(x))), 2)
        return self.out(self.drop(pooled.view(x.size(0), -1)) * torch.ones(8))


@pytest.fixture
def case():
    torch.manual_seed(0)
    return Net(), torch.randn(4, 1, 6, 6), torch.tensor([0, 1, 2, 1])


def close(got, expected):
    assert type(got) is type(expected) is torch.Tensor and got.dtype == expected.dtype
    np.testing.assert_allclose(got.numpy(force=True), expected.numpy(force=True), rtol=1e-4, atol=1e-5)


def test_asarray_keeps_the_tape():
    x = torch.ones(2, requires_grad=True)
    kt.asarray([x * 2, x]).sum().backward()
    assert x.grad.tolist() == [3, 3]


def test_views_of_a_model(case):
    model, x, labels = case
    loss = F.cross_entropy(model(x), labels)
    assert "conv" in kt.draw(loss)._repr_svg_() and "out.weight" in str(kt.explain(loss))
    summary = kt.summary(model, x)
    assert [row.name for row in summary.rows] == ["conv", "norm", "act", "drop", "out"]
    assert (summary.parameters, summary.multiply_adds) == (20 + 4 + 27, 4 * (32 * 9 + 24))


def test_debug_names_the_layer_and_the_line():
    class Root(nn.Module):
        def forward(self, x):
            return x.sqrt()

    with kt.debug(), pytest.raises(FloatingPointError, match=r"(?s)sqrt made nan.*0: Root.*x\.sqrt\(\)"):
        nn.Sequential(Root())(-torch.ones(1))


def test_trace():
    program = kt.trace(lambda x: x.transpose(0, 1).max(1).values, torch.randn(2, 3))
    close(program(x := torch.randn(2, 3)), x.amax(0))
    assert "return %" in repr(program)


def test_plots(case):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    model, x, labels = case
    F.cross_entropy(model(x), labels).backward()
    assert len(kt.plot.gradient_flow(model).get_yticks()) == 3
    points = torch.randn(4, 2)
    for ax in (
        kt.plot.filters(model.conv),
        kt.plot.feature_maps(model.conv(x)),
        kt.plot.decision_boundary(lambda x: x.view(-1, 2).softmax(dim=1), points, labels % 2),
        kt.plot.confusion_matrix(model(x), labels),
        kt.plot.optimizer_paths(lambda p: p.pow(2).sum(), {"path": points}),
        kt.plot.pooling_regions(nn.MaxPool2d(2), x[0, 0]),
    ):
        assert ax.has_data()
        pyplot.close(ax.figure)


def test_save(case, tmp_path):
    kt.save(tmp_path / "state", {"weight": (weight := case[0].out.weight)})
    np.testing.assert_array_equal(kt.load(tmp_path / "state")["weight"], weight.numpy(force=True))


def test_onnx(case, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, x, _ = case
    kt.formats.onnx.export(model, first := tmp_path / "first.onnx", x)
    names = dict(input_names=["image"], output_names=["scores"], dynamic_axes={"image": {0: "batch"}})
    torch.onnx.export(model, x, second := tmp_path / "second.onnx", opset_version=19, **names)
    for path, given, taken in (first, "x", "output"), (second, "image", "scores"):
        (y,) = runtime.InferenceSession(path).run([taken], {given: x[:3].numpy()})
        close(torch.from_numpy(y), model.eval()(x[:3]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "f",
    [
        lambda x: x.gather(1, x.argmax(1, keepdim=True)),
        lambda x: x.index_select(1, torch.tensor([0, 2])),
        lambda x: x.repeat(1, 2).repeat_interleave(2, 1),
        lambda x: torch.cat([x.t(), x.t()]),
    ],
)
def test_onnx_keeps_the_batch_free(f, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    torch.onnx.export(f, torch.randn(2, 3), tmp_path / "m", input_names=["x"], dynamic_axes={"x": [0]})
    (y,) = runtime.InferenceSession(tmp_path / "m").run(None, {"x": (x := torch.randn(5, 3)).numpy()})
    close(torch.from_numpy(y), f(x))


def test_onnx_says_if_an_axis_cannot_be_free(tmp_path):
    pytest.importorskip("onnx")
    with pytest.warns(UserWarning, match=r"axes \[1\] of x keep"):
        torch.onnx.export(nn.Linear(3, 1), torch.ones(2, 3), tmp_path / "m", input_names=["x"], dynamic_axes={"x": [1]})


@pytest.mark.parametrize("bad", [-1, 3])
@pytest.mark.parametrize("name", ["gather", "index_select", "scatter", "scatter_add", "index_add", "index_copy"])
def test_a_transform_still_refuses_an_index_out_of_range(name, bad):
    def f(x, index):
        return getattr(x, name)(0, index, *[] if name in ("gather", "index_select") else [x[:1]]).sum()

    x, fast = torch.ones(3, requires_grad=True), torch.compile(f)
    for _ in range(3):
        fast(x, torch.tensor([1]))
    with pytest.raises((RuntimeError, IndexError)):
        fast(x, torch.tensor([bad]))
    with pytest.raises((RuntimeError, IndexError)):
        torch.vmap(f)(torch.ones(2, 3), torch.tensor([[bad], [0]]))


@pytest.fixture
def strict():
    """A compiled function that runs eagerly warns."""
    with warnings.catch_warnings(action="error"):
        yield


@pytest.mark.parametrize("compile", [kt.compile, torch.compile])
def test_a_compiled_module_follows_changes(case, compile, strict):
    model, x, _ = case
    fast = compile(model)
    assert all(a is b for a, b in zip(fast.parameters(), model.parameters(), strict=True))
    fast.eval()
    for change in (
        lambda: None,
        lambda: setattr(model.act, "negative_slope", 0.5),
        lambda: setattr(model.out.bias, "data", torch.ones(3)),
        lambda: setattr(model.out, "weight", nn.Parameter(torch.randn(3, 8))),
        lambda: setattr(model.norm, "running_mean", torch.ones(2)),
        lambda: model.out.register_forward_hook(lambda module, args, y: -y),
        lambda: model.conv.weight.data.mul_(2),
    ):
        change()
        for _ in range(2):
            close(fast(x), model(x))


def test_a_compiled_function_is_replayed(strict, capsys):
    @torch.compile(mode="reduce-overhead")
    def f(x, dim):
        print("ran")
        return (x * torch.arange(3).div(2)).max(dim)

    for dtype in torch.float32, torch.float64:
        torch.set_default_dtype(dtype)
        try:
            for _ in range(3):
                best = f(x := torch.randn(2, 3, dtype=torch.float32, requires_grad=True), 1)
                close(best.values, (eager := (x * torch.arange(3).div(2)).max(1)).values)
                close(*(torch.autograd.grad(y.values.sum(), x)[0] for y in (best, eager)))
        finally:
            torch.set_default_dtype(torch.float32)
    assert capsys.readouterr().out.count("ran") == 2


@pytest.mark.parametrize("f", [lambda x: x * x, lambda x: x.tanh().sum()])
def test_a_compiled_function_of_one_loop(f, strict):
    fast = torch.compile(f)
    for _ in range(3):
        x = torch.randn(3, requires_grad=True)
        close(fast(x), f(x))
        close(*(torch.autograd.grad(each(x).sum(), x)[0] for each in (fast, f)))


@pytest.mark.filterwarnings("ignore:.*runs eagerly")
def test_a_compiled_function_may_reshape_its_argument():
    fast = torch.compile(lambda x: x.unsqueeze_(0) * 2)
    for _ in range(3):
        assert fast(x := torch.ones(2)).shape == x.shape == (1, 2)


def test_a_compiled_function_of_the_programs_own(strict):
    class Gate(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.mask = x > 0
            ctx.save_for_backward(x * 2)
            return x.abs()

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.mask * ctx.saved_tensors[0]

    fast = torch.compile(lambda x: Gate.apply(x).sum())
    for _ in range(3):
        fast(x := torch.randn(5, requires_grad=True)).backward()
        close(x.grad, 2 * x.relu())


def test_a_compiled_training_step(case, strict, capsys):
    model, x, labels = case

    def losses(model, compile):
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)

        @compile
        def step(x, labels):
            print("ran")
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), labels)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return loss.detach()

        torch.manual_seed(1)
        return torch.stack([(step(x * i, labels), schedule.step())[0] for i in range(1, 7)])

    fast = losses(copy.deepcopy(model), torch.compile)
    assert capsys.readouterr().out.count("ran") <= 2
    close(fast, losses(model, lambda step: step))


@pytest.mark.parametrize(
    "f", [lambda x: x * x.sum().item(), torch.compiler.disable(torch.sin), lambda x: torch.manual_seed(0) and x]
)
def test_what_cannot_be_replayed_runs_eagerly(f):
    fast = torch.compile(f)
    with pytest.warns(UserWarning, match="runs eagerly"):
        fast(torch.ones(2))
    close(fast(x := torch.randn(2)), f(x))


def test_a_workload_of_the_benchmark_has_kaitens_losses():
    steps = [WORKLOADS["small MLP"].build(FRAMEWORKS[name](), 1) for name in ("kaiten", "kaiten.torch")]
    np.testing.assert_allclose(*[[step() for _ in range(3)] for step in steps], rtol=1e-6)


def test_draws_are_not_replayed():
    fast = torch.compile(lambda x: x + torch.randn(3) + torch.empty(3).uniform_())
    with warnings.catch_warnings(action="ignore"):
        assert len({fast(torch.zeros(3))[0].item() for _ in range(4)}) == 4
