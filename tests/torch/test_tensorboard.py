import importlib
import sys

import pytest

import kaiten.torch as torch
from tests.torch.both import real, run


def written(library, folder, line):
    """The events of each run, without their times, and the other files."""
    reader = pytest.importorskip("tensorboard.backend.event_processing.event_file_loader").LegacyEventFileLoader
    importlib.import_module(f"{library.__name__}.utils.tensorboard")
    run(library, f"with torch.utils.tensorboard.SummaryWriter({str(folder)!r}, purge_step=2) as w:\n {line}\nw")
    found = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        if "tfevents" not in path.name:
            found[path.relative_to(folder).as_posix()] = path.read_bytes()
            continue
        for event in reader(str(path)).Load():
            event.ClearField("wall_time")
            found.setdefault(path.parent.relative_to(folder).as_posix(), []).append(event)
    return found


@pytest.mark.parametrize(
    "line",
    [
        "w.add_scalar('a/b', g(1, 1), T(3)); w.add_scalar('c', 2); w.flush(); w.close(); w.add_scalar('c', 0.1, 1)",
        "w.add_scalar('a', 0.1, new_style=True); w.add_scalar('b', 0.1, new_style=True, double_precision=True)",
        "w.add_scalars('a/b', dict(x=1.5, y=g()), 4)",
        "w.add_text('a', 'größer', 1)",
        "w.add_histogram('a', g(5, 8), 1); w.add_histogram('b', T([-1e20, 0, 9e19], dtype=torch.float64))",
        "w.add_histogram('a', r(50), bins='auto'); w.add_histogram('b', r(50), bins=11, max_bins=3)",
        "w.add_image('a', g(3, 4, 5)); w.add_image('b', r(1, 4, 5)); w.add_image('c', r(4, 5), dataformats='WH')",
        "w.add_image('a', np.arange(48, dtype=np.uint8).reshape(3, 4, 4), dataformats='HWC')",
        "w.add_images('a', r(11, 1, 2, 3)); w.add_images('b', r(2, 4, 5, 3), 7, dataformats='NHWC')",
        "from matplotlib.figure import Figure; (f := Figure((1, 1))).gca().plot([1, 3, 2]); w.add_figure('a', f)",
        "w.add_pr_curve('a', r(30) > 0, r(30).sigmoid()); w.add_pr_curve('b', r(9) > 0, r(9).sigmoid(), 1, 5, 2.0)",
        "w.add_embedding(r(5, 2), list('abcde'), r(5, 1, 3, 3).sigmoid(), 3)",
        "w.add_embedding(r(2, 3)); w.add_embedding(r(1, 2), [(1, 'x')], tag='b', metadata_header=['n', 'm'])",
    ],
)
def test_the_logs_are_those_of_pytorch(tmp_path, line):
    assert written(torch, tmp_path / "mine", line) == written(real, tmp_path / "theirs", line)


def test_hyperparameters_are_a_run_with_its_metrics(tmp_path):
    line = "w.add_hparams(dict(lr=T(0.5), kind='a', deep=True, unset=None), dict(loss=2), run_name='one')"
    _, settings, metric = (event.summary.value for event in written(torch, tmp_path, line)["one"])
    parse = importlib.import_module("tensorboard.plugins.hparams.metadata").parse_session_start_info_plugin_data
    given = parse(settings[0].metadata.plugin_data.content).hparams
    assert {name: x.ListFields()[0][1] for name, x in given.items()} == dict(lr=0.5, kind="a", deep=True)
    assert (metric[0].tag, metric[0].simple_value) == ("loss", 2)


def test_the_graph_is_the_tape_and_the_model_is_left_as_it_was(tmp_path):
    line = "m = nn.Sequential(nn.Linear(2, 3), nn.Dropout(), nn.Tanh()); w.add_graph(m, r(4, 2)); assert m[1].training"
    event = written(torch, tmp_path, line)["."][-1]
    nodes = importlib.import_module("tensorboard.compat.proto.graph_pb2").GraphDef.FromString(event.graph_def).node
    assert {node.name: set(node.input) for node in nodes if node.input} == {
        "output/0": {"Tanh_0"},
        "Tanh_0": {"Addmm_1"},
        "Addmm_1": {"input/0", "0/weight", "0/bias"},
    }


def test_the_import_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(ModuleNotFoundError, match=r'pip install ".\[tensorboard\]"'):
        from kaiten.torch.utils.tensorboard.writer import SummaryWriter  # noqa: F401
