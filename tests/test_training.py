import copy
import functools
import itertools
import signal

import numpy as np
import pytest
from matplotlib.figure import Figure

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers
from tests.helpers import close, normal
from tests.test_interrupts import interrupt, switches, throw

X = normal(50, 4, dtype=np.float32)
Y = (X[:, 0] > X[:, 1]).astype(int)


def train(
    seed=0, epochs=4, loss=F.cross_entropy, width=8, schedule=lambda o: optimizers.OneCycleLR(o, 0.05, 28), **options
):
    kt.seed(seed)
    model = nn.Sequential(
        nn.Linear(4, width), nn.BatchNorm1d(width), nn.Dropout(0.2), nn.Dropout(0.1, rng=seed), nn.Linear(width, 2)
    )
    optimizer = optimizers.Adam(model.parameters())
    batches = kt.data.Batches(X, Y, batch_size=8, shuffle=True, rng=seed)
    options = dict(validation=(X, Y), schedule=schedule(optimizer), progress=False) | options
    return model, kt.fit(model, optimizer, batches, loss=loss, epochs=epochs, **options)


def interrupting(calls):
    countdown = iter(range(calls, -99, -1))

    def loss(y, target):
        if next(countdown) == 0:
            signal.raise_signal(signal.SIGINT)
        return F.cross_entropy(y, target)

    return loss


def test_the_history_is_the_truth(capsys):
    model, history = train(progress=True)
    assert not model.training
    assert history["val_accuracy"][-1] == np.mean(model(X).argmax(1) == Y) > 0.85
    close(history["val_loss"][-1], F.cross_entropy(model(X), Y), 1e-6)
    assert "28/28" in capsys.readouterr().err
    loss_axes, _ = history.plot(Figure().subplots(2))
    close(loss_axes.lines[0].get_ydata(), history["loss"])


def test_ragged_batches_are_weighted_and_a_regression_has_no_accuracy():
    model = nn.Linear(4, 4)
    history = kt.fit(
        model,
        optimizers.SGD(model.parameters(), 0),
        [(X[:49], X[:49]), (X[49:], X[49:])],
        loss=F.mse_loss,
        epochs=1,
        progress=False,
    )
    assert list(history) == ["loss"]
    close(history["loss"], [F.mse_loss(model(X), X).item()], 1e-6)


@pytest.mark.parametrize(
    "schedule",
    [
        lambda o: optimizers.OneCycleLR(o, 0.05, 28),
        lambda o: optimizers.ReduceLROnPlateau(o, "max", patience=0),
        lambda o: None,
    ],
)
def test_ctrl_c_then_resuming_gives_the_same_bits(tmp_path, schedule):
    straight, expected = train(schedule=schedule)
    stopped, history = train(schedule=schedule, checkpoint=tmp_path / "s", loss=interrupting(19))
    assert (history.interrupted, len(history["loss"])) == (True, 2)
    assert np.isfinite(stopped(X)).all()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    for _ in range(2):  # the second time there is nothing left to do
        resumed, history = train(seed=99, schedule=schedule, checkpoint=tmp_path / "s")
        np.testing.assert_equal(resumed.state_dict(), straight.state_dict())
        assert (history, history.interrupted) == (expected, False)


def test_a_checkpoint_that_does_not_fit_changes_nothing(tmp_path):
    path = tmp_path / "s"
    model, _ = train(epochs=1, checkpoint=path, schedule=lambda o: None)
    content = path.read_bytes()
    with pytest.raises(ValueError, match=r"0.weight has shape \(8, 4\)"):
        train(width=9, checkpoint=path, schedule=lambda o: None)
    nn.init.zeros_(model[0].weight)
    with pytest.raises(ValueError, match="another kind of optimizer"):
        kt.fit(model, optimizers.SGD(model.parameters()), (X, Y), loss=F.cross_entropy, epochs=2, checkpoint=path)
    assert not model[0].weight.any()
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("batches", "other", "message"),
    [
        (iter([(X, Y)]), False, "iterator"),
        ([], False, "no training samples"),
        (X, False, "each batch must be a tuple"),
        ((X.tolist(), Y.tolist()), True, "another model"),
    ],
)
def test_refusals(batches, other, message):
    model = nn.Linear(4, 2)
    optimizer = optimizers.SGD((nn.Linear(4, 2) if other else model).parameters())
    with pytest.raises((TypeError, ValueError), match=message):
        kt.fit(model, optimizer, batches, loss=F.cross_entropy, epochs=2, progress=False)


def test_new_settings_and_a_diverged_run_are_reported(tmp_path):
    path = tmp_path / "s"
    train(epochs=1, checkpoint=path, schedule=lambda o: optimizers.CosineAnnealingLR(o, 2))
    with pytest.warns(UserWarning, match="own settings.*T_max=2"):
        train(epochs=2, checkpoint=path, schedule=lambda o: optimizers.CosineAnnealingLR(o, 4))
    content = path.read_bytes()
    with pytest.warns(UserWarning, match="diverged"):
        train(
            epochs=3,
            checkpoint=path,
            schedule=lambda o: optimizers.CosineAnnealingLR(o, 2),
            loss=lambda y, t: y.sum() * np.nan,
        )
    assert path.read_bytes() == content


def test_resuming_reaches_wrapped_loaders_and_parameters_outside_the_model(tmp_path):
    class Wrapped:
        def __init__(self):
            self.inner = kt.data.Batches(X, Y, batch_size=8, shuffle=True, rng=1)

        def __iter__(self):
            return iter(self.inner)

    def temperature(epochs, checkpoint=None):
        kt.seed(0)
        model, scale = nn.Linear(4, 2), nn.Parameter(1.0)
        optimizer = optimizers.Adam([*model.parameters(), scale], 0.1)
        kt.fit(
            model,
            optimizer,
            Wrapped(),
            loss=lambda y, t: F.cross_entropy(y * scale, t),
            epochs=epochs,
            checkpoint=checkpoint,
            progress=False,
        )
        return scale.item()

    assert temperature(1, tmp_path / "s") != temperature(3, tmp_path / "s") == temperature(3)


def test_a_frozen_layer_stays_frozen_and_ignored_labels_do_not_count():
    model = nn.Sequential(nn.BatchNorm1d(2).eval())
    scores, labels = np.eye(2)[[0, 1, 1]], np.array([0, 1, 255])
    history = kt.fit(
        model,
        optimizers.SGD(model.parameters()),
        (scores, labels),
        loss=nn.CrossEntropyLoss(ignore_index=255),
        epochs=2,
        progress=False,
    )
    assert (history["accuracy"], model[0].num_batches_tracked.item()) == ([1, 1], 0)


def fit_still(model, batches, loss=F.mse_loss, **options):
    return kt.fit(model, optimizers.SGD(model.parameters(), 0), batches, loss=loss, epochs=1, progress=False, **options)


PADDED = np.where(np.arange(50) % 20 < 11, -100, Y)  # whole batches of 8 are ignored
WEIGHT = np.array([0.0, 3.0])


@pytest.mark.parametrize(
    ("loss", "labels"),
    [
        (nn.CrossEntropyLoss(), PADDED),
        (nn.CrossEntropyLoss([1.0, 5.0]), PADDED),
        (nn.CrossEntropyLoss(WEIGHT), np.sort(Y)),
        (nn.CrossEntropyLoss(WEIGHT, label_smoothing=0.2), np.sort(Y)),
        (functools.partial(F.cross_entropy, weight=[1.0, 5.0]), PADDED),
        (lambda y, t: F.cross_entropy(y, t, reduction="sum") / len(t), Y),
        (lambda y, t: F.binary_cross_entropy_with_logits(y, np.eye(2)[t]), Y),
        (lambda y, t: F.binary_cross_entropy_with_logits(y, 0.9 * np.eye(2)[t]), Y),
        (lambda y, t: F.nll_loss(F.log_softmax(y), t), PADDED),
        (kt.compile(lambda y, t: F.cross_entropy(y, t)), PADDED),
        (nn.SoftmaxWithLoss(ignore_label=-100), PADDED),
        (nn.SoftmaxWithLoss(ignore_label=-100, normalization="full"), PADDED),
        (lambda y, t: F.cross_entropy(y, t) + 0.1 * (y**2).mean(), Y),
        (lambda y, t: ((y[:, 0] - t) ** 2).mean(), Y),
    ],
)
def test_an_epoch_has_the_figures_of_one_batch(loss, labels, tmp_path):
    model, batches = nn.Linear(4, 2), kt.data.Batches(X, labels, batch_size=8)
    history = fit_still(model, batches, loss, validation=batches, checkpoint=tmp_path / "s")
    close(history["loss"] + history["val_loss"], [loss(model(X), labels).item()] * 2, 1e-5)
    assert history["accuracy"] == [np.mean((model(X).argmax(1) == labels)[labels >= 0])]
    assert (tmp_path / "s").exists()


def test_a_loss_may_give_its_divisor_and_a_guess_is_reported():
    def masked(y, t):
        return F.mse_loss(y[t >= 0], y.data[t >= 0] * 0) * 2

    model, batches = nn.Linear(4, 2), kt.data.Batches(X, PADDED, batch_size=8)
    history = fit_still(model, batches, lambda y, t: (masked(y, t), (t >= 0).sum()))
    close(history["loss"], [masked(model(X), PADDED).item()], 1e-5)
    with pytest.warns(UserWarning, match="cannot tell what the loss is a mean over"):
        history = fit_still(model, batches, lambda y, t: 2 * F.cross_entropy(y, t))
    close(history["loss"], [2 * F.cross_entropy(model(X), PADDED).item()], 1e-5)
    with pytest.warns(UserWarning, match="cannot tell what the loss is a mean over"):
        fit_still(model, batches, lambda y, t: F.cross_entropy(y, t, reduction="none").sum())
    with pytest.warns(UserWarning, match="cannot tell what the loss is a mean over"):
        fit_still(model, batches, lambda y, t: F.cross_entropy(y, t, reduction="sum") / len(t))
    with pytest.warns(UserWarning, match="cannot tell what the loss is a mean over"):
        fit_still(model, [(X, Y), (X, 0 * Y)], lambda y, t: F.mse_loss(y[t > 0, 0], t[t > 0], reduction="sum") / 2)


def test_a_summed_loss_is_shown_as_that_of_an_average_batch():
    model, loss = nn.Linear(4, 2), nn.CrossEntropyLoss(reduction="sum")
    batches = kt.data.Batches(X, PADDED, batch_size=16)
    expected = np.average([loss(model(x), y).item() for x, y in batches], weights=[16, 16, 16, 2])
    close(fit_still(model, batches, loss)["loss"], [expected], 1e-5)


@pytest.mark.parametrize("target", [np.eye(2, dtype=int)[Y], Y[:, None]], ids=["one-hot", "column"])
def test_integers_that_are_no_sequences_raise_no_doubt(target):
    model, batches = nn.Linear(4, 2), kt.data.Batches(X, target, batch_size=8)
    history = fit_still(model, batches, lambda y, t: ((y - t) ** 2).mean())
    close(history["loss"], [((model(X).data - target) ** 2).mean()], 1e-5)


def test_a_loss_may_come_inside_a_data_array():
    model, target = nn.Linear(4, 4), pytest.importorskip("xarray").DataArray(X)
    history = fit_still(model, [(X, target)], lambda y, t: ((y - t) ** 2).mean())
    close(history["loss"], [((model(X).data - X) ** 2).mean()], 1e-5)


def test_accuracy_leaves_out_the_padding_of_sequences():
    model, x, labels = nn.Linear(4, 3), X.reshape(10, 5, 4), np.arange(50).reshape(10, 5) ** 2 // 7 % 3
    history = fit_still(model, (x, labels), lambda y, t: F.cross_entropy(y.reshape(-1, 3), t.ravel(), ignore_index=0))
    assert history["accuracy"] == [np.mean((model(x).argmax(-1) == labels)[labels != 0])]


def test_a_binary_classifier_has_an_accuracy_unless_its_targets_are_soft():
    model, loss = nn.Linear(4, 1), nn.BCEWithLogitsLoss()
    assert fit_still(model, (X, Y[:, None]), loss)["accuracy"] == [np.mean((model(X)[:, 0] > 0) == Y)]
    assert "accuracy" not in fit_still(model, [(X, Y[:, None]), (X, Y[:, None] * 0.9)], loss)


def modes_in_fit(model):
    seen = []
    fit_still(model, [(X, X)], lambda y, t: seen.extend(m.training for m in model.modules()) or F.mse_loss(y, t))
    assert not any(m.training for m in model.modules())
    return seen


def test_fit_remembers_which_layers_the_user_froze():
    model = nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Linear(4, 4))
    for again in (lambda: model, lambda: model, model.eval, lambda: copy.deepcopy(model)):
        assert modes_in_fit(again()) == [True, False, True]
    assert modes_in_fit(nn.Sequential(model, nn.Dropout())) == [True, True, False, True, True]
    assert modes_in_fit(model.train()) == [True, True, True]
    model[0].eval()
    assert modes_in_fit(model) == [True, False, True]
    assert modes_in_fit(nn.Sequential(model.eval(), nn.Dropout())) == [True, False, False, False, True]
    assert modes_in_fit(model) == [True, True, True]


def test_an_error_in_validation_thaws_nothing():
    model = nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Linear(4, 4))
    with pytest.raises(ValueError, match="never broadcasts"):
        fit_still(model, [(X, X)], validation=[(X, Y)])
    assert modes_in_fit(model) == [True, False, True]


def test_a_checkpoint_whose_schedule_has_no_rates_resumes_exactly(tmp_path):
    train(epochs=2, checkpoint=tmp_path / "s")
    state = kt.load(tmp_path / "s")
    del state["schedule"]["group_lrs"]
    kt.save(tmp_path / "s", state)
    np.testing.assert_equal(train(checkpoint=tmp_path / "s")[0].state_dict(), train()[0].state_dict())


def press_twice():
    signal.raise_signal(signal.SIGINT)
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("press", [throw, press_twice])
def test_ctrl_c_anywhere_in_fit_leaves_modes_handler_and_history_whole(press):
    settings, histories = switches(), []
    for position in itertools.count(0, 499):
        model = nn.Sequential(nn.Dropout().eval(), nn.Linear(4, 4))
        work = functools.partial(fit_still, model, [(X, Y)], F.cross_entropy, validation=[(X, Y)])
        before = len(histories)
        interrupt(lambda work=work: histories.append(work()), position, press)
        assert switches() == settings
        assert modes_in_fit(model) == [True, False, True]
        if len(histories) > before and not histories[-1].interrupted:
            break
    assert {len(history) for history in histories} <= {0, 4}
    assert len(histories) > 10
