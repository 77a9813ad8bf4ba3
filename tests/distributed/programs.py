"""What the ranks run: `python -m tests.distributed.programs NAME...` saves each result in the present folder."""

import functools
import gc
import itertools
import os
import signal
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from kaiten.data import Batches
from kaiten.distributed import DataParallel, job, rank, size
from tests.helpers import normal

X = normal(50, 4, dtype=np.float32)
Y = X[:, :3].argmax(1)


def start(*middle):
    kt.seed(rank())  # so that only a broadcast can make the ranks agree
    model = nn.Sequential(nn.Linear(4, 8), *middle, nn.Tanh(), nn.Linear(8, 3))
    return model, DataParallel(optimizers.SGD(model.parameters(), 0.1, momentum=0.9, weight_decay=0.01))


def by_hand(samples, batch_size, every=1, clip=None):
    (model, optimizer), norms = start(), []
    for _ in range(2):
        for i, (x, y) in enumerate(Batches(X[:samples], Y[:samples], batch_size=batch_size, shuffle=True), 1):
            (F.cross_entropy(model(x), y) + 0.01 * (model[0].weight ** 2).sum()).backward()
            if i % every == 0:
                if clip:
                    norms.append(optimizers.clip_grad_norm(model.parameters(), clip))
                optimizer.step()
                model.zero_grad()
        optimizer.step()  # on whatever is left over
        model.zero_grad()
    return model.state_dict() | {"norms": np.array(norms)}


def compiled_steps(labels=Y):
    kt.seed(rank())
    model = nn.Sequential(nn.Linear(4, 512), nn.Tanh(), nn.Linear(512, 256), nn.Tanh(), nn.Linear(256, 3))
    optimizer = DataParallel(optimizers.SGD(model.parameters(), 0.1, momentum=0.9))

    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizers.clip_grad_norm(model.parameters(), 0.5)
        optimizer.step()

    step = kt.compile(step) if size() > 1 else step
    for _ in range(2):
        for batch in Batches(X, labels, batch_size=12):
            step(*batch)
    return model.state_dict()


def dropped_optimizers():
    """The first rank has collected them, and the others have not."""
    model, optimizer = start()
    gc.disable()
    for epoch in range(2):
        optimizer.cycle, optimizer = optimizer, DataParallel(optimizers.SGD(model.parameters(), 0.1))
        if not rank():
            gc.collect()
        for x, y in Batches(X, Y, batch_size=[7, 12][epoch]):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizers.clip_grad_norm(model.parameters(), 0.5)
            optimizer.step()
    gc.enable()
    return model.state_dict()


def fitted(train, loss=F.cross_entropy, validation=(X[:1], Y[:1]), **options):
    model, optimizer = start()
    schedule = optimizers.ReduceLROnPlateau(optimizer.optimizer, patience=0)
    history = kt.fit(
        model,
        optimizer,
        train,
        loss=loss,
        epochs=3,
        validation=validation,
        schedule=schedule,
        progress=False,
        **options,
    )
    return model.state_dict() | {name: np.array(values) for name, values in history.items()}


def ragged(labels=Y):
    return Batches(X, labels, batch_size=7, shuffle=True)  # the last batch has one sample


def own_loader():
    """The later ranks run out of batches first."""
    batches = [(X[i:j][rank() :: size()], Y[i:j][rank() :: size()]) for i, j in [(0, 20), (20, 49), (49, 50)]]
    return fitted([batch for batch in batches if len(batch[0])])


def unused_parameters():
    kt.seed(rank())
    weights = {name: nn.Parameter(normal(4, seed=rank())) for name in ("always", "first", "last", "never")}
    optimizer = DataParallel(optimizers.AdamW(weights.values(), 0.1))
    for x, index in Batches(X[:18], np.arange(18), batch_size=6):
        optimizer.zero_grad()
        rows = {"always": x, "first": x[index % 6 == 0], "last": x[index == 5]}
        (sum(np.sin(a @ weights[name]).sum() for name, a in rows.items() if len(a)) / len(x)).backward()
        optimizer.step()
    assert weights["never"].grad is None
    return {name: w.data for name, w in weights.items()}


def dtypes_and_closure():
    job.BUFFER_BYTES = 24
    weights = [nn.Parameter(np.full(shape, 1 + rank(), dtype)) for shape in [(), (3, 4), (0,)] for dtype in "efdF"]
    optimizer = DataParallel(optimizers.SGD(weights[:2], 0.5))
    optimizer.add_param_group({"params": weights[2:]})
    for (x,) in Batches(np.full(6, 0.5), batch_size=6):
        optimizer.step(lambda x=x: sum(x.mean() * (w * (1 + 1j)).real.sum() for w in weights).backward())
    assert [w.grad.dtype for w in weights] == [w.dtype for w in weights]
    job.BUFFER_BYTES = 1 << 24
    return {str(i): w.data for i, w in enumerate(weights)}


def changed_after_averaging():
    w = nn.Parameter(np.zeros(2))
    optimizer = DataParallel(optimizers.SGD([w], 1.0))
    mine = X[:7][rank() :: size()]
    (w * mine[:, :2].mean(0)).sum().backward()
    optimizer.average_gradients(len(mine))
    w.grad += rank() - (size() - 1) / 2
    optimizer.step()
    return {"w": w.data}


def inner_loop():
    model, optimizer = start()
    for x, y in Batches(X[:10], Y[:10], batch_size=5):
        for _ in Batches(X[:9], batch_size=8):
            pass
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()
    return model.state_dict()


def with_validation():
    """Batches that get no gradient, in a loop of their own, are no reason for a warning."""
    model, optimizer = start()
    for _ in range(2):
        for x, y in ragged():
            optimizer.zero_grad(set_to_none=False)
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        for x, y in Batches(X, Y, batch_size=4):
            with kt.no_grad():
                F.cross_entropy(model(x), y, reduction="sum")
    alone = optimizers.SGD(model.parameters(), 0.1)
    kt.seed(0)
    kt.fit(model, alone, Batches(X, Y, batch_size=7, shard=False), loss=F.cross_entropy, epochs=1, progress=False)
    return model.state_dict()


def masked_mean(y, labels):
    mask = labels >= 0
    return ((y**2).sum(1) * mask).sum() / max(mask.sum(), 1), mask.sum()


PADDED = np.where(np.arange(50) % 10 < 6, -100, Y)
SAME_AS_ALONE = {
    "halves": lambda: by_hand(48, 12),
    "ragged": lambda: by_hand(47, 12),
    "fewer_samples_than_ranks": lambda: by_hand(49, 12),
    "accumulation": lambda: by_hand(50, 7, every=3),
    "clipping": lambda: by_hand(50, 7, every=2, clip=0.5),
    "fit": lambda: fitted(ragged(), validation=ragged()),
    "compiled_steps": compiled_steps,
    "dropped_optimizers": dropped_optimizers,
    "compiled_fit": lambda: fitted(ragged(), validation=ragged(), compile=size() > 1),
    "fit_on_arrays": lambda: fitted((np.tile(X, (3, 1))[:130], np.tile(Y, 3)[:130])),
    "summed_loss": lambda: fitted(ragged(), functools.partial(F.cross_entropy, reduction="sum")),
    "class_weights": lambda: fitted(ragged(), nn.CrossEntropyLoss([1.0, 5.0, 0.2])),
    "ignored_labels": lambda: fitted(Batches(X, PADDED, batch_size=10)),
    "ignored_batches": lambda: fitted(Batches(X, PADDED, batch_size=5)),
    "lambda": lambda: fitted(ragged(), lambda y, t: F.cross_entropy(y, t, ignore_index=0), ragged()),
    "compiled_sum": lambda: fitted(ragged(), kt.compile(nn.CrossEntropyLoss(reduction="sum"))),
    "zero_weight": lambda: fitted(ragged(), nn.CrossEntropyLoss([0, 1, 5.0], label_smoothing=0.2), ragged()),
    "own_divisor": lambda: fitted(ragged(PADDED), masked_mean, ragged(PADDED)),
    "with_validation": with_validation,
    **{f.__name__: f for f in (own_loader, unused_parameters, dtypes_and_closure, changed_after_averaging, inner_loop)},
}


def facts():
    start()
    kt.seed(0)
    parts = [x for (x,) in Batches(np.arange(15), batch_size=7, shuffle=True)]
    kt.seed(0)
    whole = [x for (x,) in Batches(np.arange(15), batch_size=7, shard=False)]
    model, optimizer = start(nn.Dropout(), nn.Dropout(rng=0), nn.BatchNorm1d(8))
    model[0].requires_grad_(False)
    optimizer = DataParallel(optimizers.SGD(model[3:].parameters(), 0.1))
    model[0].weight.data += rank()
    kt.seed(0)
    model[2].rng = np.random.default_rng(0)
    kt.fit(model, optimizer, (np.tile(X, (2, 1))[:66], np.tile(Y, 2)[:66]), loss=F.cross_entropy, epochs=1)
    masks = [model[i].train()(np.ones(64)).data for i in (1, 2)]
    return dict(parts=parts, whole=whole, masks=masks, model=model.state_dict(), threads=kt.get_num_threads())


def mistakes():
    """Each is reported on every rank, which leaves them in step for the next."""
    model, optimizer = start()
    with pytest.raises(ValueError, match=r"rank 0 has the arrays f\[2\], but rank 1 has the arrays f\[3\]"):
        DataParallel(optimizers.SGD([nn.Parameter([1] * (2 + rank()))]))
    with pytest.raises(ValueError, match=r"rank 1 has 49 samples.*shard=False"):
        list(Batches(X[rank() :], batch_size=6))
    with pytest.raises(RuntimeError, match="rank 0 is starting a loop over Batches, but rank 1 is averaging"):
        optimizer.step() if rank() else list(Batches(X, batch_size=6))
    with warnings.catch_warnings(record=True, action="always") as caught:
        list(Batches(X[:48] + rank(), batch_size=6))
    assert ["holds other data" in str(w.message) for w in caught] == [True] * bool(rank())

    def train(batches, loss=F.cross_entropy, optimizer=optimizer):
        for x, y in batches:
            optimizer.zero_grad()
            loss(model(x), y).backward()
            optimizer.step()

    def own(y, labels):
        return (y**2).mean()

    def converted():
        return ((x * 2, y) for x, y in Batches(X[:47], Y[:47], batch_size=6))

    def peeking():
        for batch in Batches(X[:6], Y[:6], batch_size=6):
            next(iter(ragged()))
            yield batch

    idle = optimizers.SGD(model.parameters(), 0)
    for message, mistake in [
        ("stored before their use", lambda: train(list(converted()), own)),
        ("still in use", lambda: train((batch for batch, _ in itertools.pairwise(converted())), own)),
        ("two loops", lambda: train((batch for batch, _ in zip(converted(), ragged())), own)),
        ("two loops", lambda: train(peeking(), own)),
        ("is a sum", lambda: train(converted(), nn.CrossEntropyLoss(reduction="sum"))),
        ("ignored or weighted", lambda: train(converted(), nn.CrossEntropyLoss([1.0, 5.0, 0.2]))),
        ("ignored or weighted", lambda: compiled_steps(np.where(np.arange(50) == 13, -100, Y))),
        ("SGD: Batches gives each rank", lambda: train(converted(), optimizer=idle)),
        ("SGD: Batches gives each rank", lambda: train(list(converted()), optimizer=idle)),
        ("cannot tell what the loss", lambda: fitted(ragged(), own)),
    ]:
        with warnings.catch_warnings(record=True, action="always") as caught:
            mistake()
        assert any(message in str(each.message) for each in caught), message
    optimizer.zero_grad()
    with pytest.raises(ValueError, match="wrap it in DataParallel"):
        kt.fit(model, optimizer.optimizer, ragged(), loss=F.cross_entropy, epochs=1, progress=False)
    with ThreadPoolExecutor() as pool, pytest.raises(RuntimeError, match="only the thread that joined"):
        pool.submit(list, ragged()).result()
    for p in model.parameters():
        p.data += rank()
    with pytest.raises(RuntimeError, match="no longer hold the same parameters"):
        optimizer.step()
    optimizer.param_groups[0]["lr"] = 1 + rank()
    with pytest.raises(ValueError, match=r"rank 1 has the learning rates \[2\]"):
        optimizer.step()


def resumable(name, stop=None, epochs=4):
    """Only rank 0's path is in a folder that exists. The last rank gets the signal `stop` in the third epoch."""
    model, optimizer = start(nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Dropout(0.1, rng=0))
    calls = iter(range(99))

    def loss(y, target):
        if next(calls) == 12 and stop and rank() == size() - 1:
            os.kill(os.getpid(), stop)
        return F.cross_entropy(y, target)

    history = kt.fit(
        model,
        optimizer,
        Batches(X, Y, batch_size=10, shuffle=True),
        loss=loss,
        epochs=epochs,
        checkpoint=f"elsewhere/{name}" if rank() else name,
        schedule=optimizers.OneCycleLR(optimizer, 0.1, 25),
        progress=False,
    )
    return dict(model=model.state_dict(), history=dict(history), interrupted=history.interrupted, calls=next(calls))


def failing(fail):
    _, optimizer = start()
    if rank() == 1:
        fail()
    optimizer.step()


PROGRAMS = SAME_AS_ALONE | {
    "facts": facts,
    "mistakes": mistakes,
    "straight": lambda: resumable("straight"),
    "interrupted": lambda: resumable("interrupted", signal.SIGINT),
    "killed": lambda: resumable("run", signal.SIGKILL),
    "resumed": lambda: resumable("run"),
    "raising": lambda: failing(lambda: 1 / 0),
    "raising_early": lambda: 1 / 0 if os.environ.get("PMI_RANK", "1") == "1" else rank(),
    "exiting": lambda: failing(sys.exit),
}

if __name__ == "__main__":
    warnings.simplefilter("error", UserWarning)
    for name in sys.argv[1:]:
        result = PROGRAMS[name]()
        kt.save(f"{name}.{rank()}", result)
