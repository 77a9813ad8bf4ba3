"""Every example runs. Those that take minutes run on a little data."""

import numpy as np
import pytest

import kaiten as kt
from examples import distilgpt2, finetune_caffe, k210
from tests.examples.running import fashion, published
from tests.formats.caffe.test_files import NET
from tests.formats.caffe.vectors import from_text


@pytest.mark.slow
def test_ode_fit(run):
    assert run("ode_fit", picture="ode-fit.png")("largest relative error") < 0.05


def test_curve_fit(run):
    assert 0.5 < run("curve_fit", picture="curve-fit.png")("largest miss") < 3


@pytest.mark.slow
def test_clipped_gradients(run):
    printed = run("clipped_gradients", "--epochs", 30, picture="clipped-gradients.png")
    assert printed("clipped test accuracy") > printed("plain test accuracy") + 0.02


def test_gaussian_process(run):
    assert run("gaussian_process", picture="gaussian-process.png")("noise") == pytest.approx(0.2, abs=0.04)


@pytest.mark.slow
def test_physics_informed(run):
    assert run("physics_informed", picture="physics-informed.png")("largest error") < 0.02


def test_vae(run):
    printed = run("vae", "--epochs", 15, picture="vae.png")
    assert printed("test loss") < printed("independent pixels") - 2


@pytest.mark.slow
def test_char_lstm(run, tmp_path):
    (tmp_path / "text").write_text("the quick brown fox jumps over the lazy dög. " * 100, "utf-8")
    assert run("char_lstm", "text", "--epochs", 20)("bits per character") < 0.5


@fashion
@pytest.mark.slow
def test_fashion_mnist(run):
    assert run("fashion_mnist", "--images", 2000, "--epochs", 2, "--no-pytorch")("kaiten: test accuracy") > 0.7


@fashion
@pytest.mark.slow
def test_pooling_study(run):
    printed = run("pooling_study", "--images", 256, "--epochs", 8, "--seeds", 1, picture="pooling-study.png")
    assert all(printed(f"| {name} |") < 60 for name in ["max", "average", "stochastic", "fractional, 12 passes"])


def gpt2_in_pytorch(torch, state, tokens, heads):
    """On PyTorch's own transformer layer, which is GPT-2's once the weights are transposed."""
    w = {name: torch.tensor(value) for name, value in state.items()}
    x = w["wte.weight"][torch.tensor(tokens)] + w["wpe.weight"][: len(tokens[0])]
    width, mask = x.shape[-1], torch.nn.Transformer.generate_square_subsequent_mask(x.shape[1])
    layer = torch.nn.TransformerEncoderLayer(
        width, heads, 4 * width, 0, torch.nn.GELU("tanh"), batch_first=True, norm_first=True
    )
    names = {
        "self_attn.in_proj_": "attn.c_attn",
        "self_attn.out_proj.": "attn.c_proj",
        "linear1.": "mlp.c_fc",
        "linear2.": "mlp.c_proj",
        "norm1.": "ln_1",
        "norm2.": "ln_2",
    }
    for i in range(sum(name.endswith("ln_1.bias") for name in w)):
        layer.load_state_dict(
            {
                mine + part: w[f"h.{i}.{theirs}.{part}"].t()
                for mine, theirs in names.items()
                for part in ("weight", "bias")
            }
        )
        x = layer(x, mask)
    return (
        (torch.nn.functional.layer_norm(x, [width], w["ln_f.weight"], w["ln_f.bias"]) @ w["wte.weight"].T)
        .detach()
        .numpy()
    )


def test_gpt2_with_random_weights(torch):
    model, tokens = distilgpt2.GPT2(30, 8, 12, 3, 2), [[3, 1, 4, 1, 5]]
    for parameter in model.parameters():
        kt.nn.init.normal_(parameter, std=0.3)
    np.testing.assert_allclose(model(tokens).data, gpt2_in_pytorch(torch, model.state_dict(), tokens, 3), atol=1e-5)


def pretrained(example):
    pytest.importorskip("huggingface_hub")
    try:
        return example.pretrained()
    except OSError as error:
        pytest.skip(f"Hugging Face is out of reach: {error}")


@published
@fashion
@pytest.mark.slow
def test_published_resnet18(run):
    pytest.importorskip("huggingface_hub")
    assert run("resnet18", "--images", 320)("test accuracy") > 0.4


@published
@pytest.mark.slow
def test_published_distilgpt2(torch, run):
    model, tokens = pretrained(distilgpt2), [[464, 3139, 286, 4881, 318, 6342, 13]]
    np.testing.assert_allclose(
        model(tokens).data, gpt2_in_pytorch(torch, model.state_dict(), tokens, 12), atol=1e-3, rtol=0
    )
    printed = run("distilgpt2", "--steps", 3, "--tokens", 4)
    assert printed("before,") < printed("held-out loss")


def test_fine_tuning_a_caffe_model(tmp_path, capsys):
    kt.formats.caffe.save(from_text(tmp_path, NET.replace("input_dim: 4", "input_dim: 8")), tmp_path / "old")
    files = [str(tmp_path / name) for name in ("net.prototxt", "old", "new")]
    finetune_caffe.main([*files[:2], "-o", files[2], "--epochs", "20"])
    assert float(capsys.readouterr().out.split()[-1]) > 0.8
    x, labels = kt.data.digits()[1]
    new = kt.formats.caffe.load(tmp_path / "new.prototxt", tmp_path / "new.caffemodel")
    assert (new(x)["y"].argmax(1) == labels).mean() > 0.8


@fashion
@pytest.mark.slow
def test_a_cnn_loses_under_a_point_on_the_k210(tmp_path):
    train, test = ((x[:count], labels[:count]) for (x, labels), count in zip(kt.data.fashion_mnist(), (4000, 1000)))
    in_float, simulated = k210.accuracies(train, test, 2, tmp_path / "fashion.kmodel")
    assert in_float > 0.75 and simulated > in_float - 0.01
