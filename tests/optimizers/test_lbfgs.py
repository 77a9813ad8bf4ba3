import numpy as np
import pytest

import kaiten as kt
from kaiten import optimizers
from tests.helpers import close, normal, tracked

LOSSES = {
    "rosenbrock": lambda x, z, lib: (
        (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum() + abs(z - 1j).sum() ** 2
    ),
    "wavy": lambda x, z, lib: (lib.sin(3 * x) + x * x / 5).sum(),
    "shallow": lambda x, z, lib: lib.log(1 + (x - 30) ** 2).sum() / 50,
    "steep": lambda x, z, lib: ((2 * x - 1) ** 6 + x * x).sum(),
}


def problem(name, lib, **settings):
    make = tracked if lib is np else lambda a: lib.tensor(a, requires_grad=True)
    params, seen = [make(normal(4)), make(normal(1) + 0.5j)], []
    optimizer = (optimizers if lib is np else lib.optim).LBFGS(params, **settings)

    def closure():
        optimizer.zero_grad()
        (loss := LOSSES[name](*params, lib)).backward()
        seen.append(loss.item())
        return loss

    return optimizer, closure, params, seen


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize(
    "settings",
    [
        dict(lr=0.05, max_iter=4),
        dict(lr=0.05, max_iter=9, max_eval=3, history_size=2),
        dict(max_iter=4, max_eval=20, line_search_fn="strong_wolfe"),
        dict(lr=30, max_iter=5, history_size=3, line_search_fn="strong_wolfe"),
        dict(lr=0.001, max_iter=3, max_eval=4, line_search_fn="strong_wolfe"),
    ],
    ids=str,
)
def test_it_tries_the_points_that_pytorch_does(torch, name, settings):
    runs = [problem(name, lib, **settings) for lib in (np, torch)]
    for _ in range(3):
        close(*[optimizer.step(closure).item() for optimizer, closure, *_ in runs], 1e-7)
    close(runs[0][3], runs[1][3], 1e-7)
    for ours, theirs in zip(runs[0][2], runs[1][2]):
        close(ours, theirs.detach(), 1e-7)


@pytest.mark.parametrize("line_search_fn", [None, "strong_wolfe"])
@pytest.mark.parametrize("tolerance_grad", [1e-7, 1e9])
def test_a_closure_may_clip_the_parameters(torch, line_search_fn, tolerance_grad):
    def run(lib):
        settings = dict(max_iter=4, line_search_fn=line_search_fn, tolerance_grad=tolerance_grad)
        optimizer, closure, (x, _), seen = problem("steep", lib, **settings)

        def clipping():
            x.data[...] = x.data.clip(0.3, 0.45)
            return closure()

        for _ in range(2):
            optimizer.step(clipping)
        return [*seen, *x.tolist()]

    close(run(np), run(torch), 1e-7)


def test_it_finds_the_minimum_and_resumes_exactly(tmp_path):
    (first, step_first, xs, _), (second, step_second, ys, _) = (
        problem("rosenbrock", np, line_search_fn="strong_wolfe", tolerance_change=1e-16) for _ in range(2)
    )
    first.step(step_first)
    kt.save(tmp_path / "state", first.state_dict())
    second.load_state_dict(kt.load(tmp_path / "state"))
    for x, y in zip(xs, ys):
        y.data = x.data
    for _ in range(5):
        assert first.step(step_first).item() == second.step(step_second).item()
    assert step_first().item() < 1e-12


def test_the_search_backs_away_from_nan():
    x = tracked([5.0])
    optimizer = optimizers.LBFGS([x], lr=100, max_iter=50, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        with np.errstate(all="ignore"):
            (loss := (x - np.log(x)).sum()).backward()
        return loss

    optimizer.step(closure)
    close(x, [1.0], 1e-4)


def test_an_error_leaves_the_last_whole_update():
    optimizer, closure, _, seen = problem("rosenbrock", np, line_search_fn="strong_wolfe")
    with pytest.raises(ZeroDivisionError):
        optimizer.step(lambda: closure() if len(seen) < 7 else 1 / 0)
    assert closure().item() == min(seen[:7])


def test_misuse():
    x = tracked([1.0])
    with pytest.raises(TypeError, match="needs a closure"):
        optimizers.LBFGS([x]).step()
    with pytest.raises(TypeError, match="must return the loss"):
        optimizers.LBFGS([x]).step(lambda: x.sum().backward())
    with pytest.raises(ValueError, match="one group"):
        optimizers.LBFGS([{"params": [x]}, {"params": [tracked(1.0)]}])
    with pytest.raises(ValueError, match="line_search_fn must be one of"):
        optimizers.LBFGS([x], line_search_fn="wolfe")
