"""`kaiten convert`: a Caffe model to another format."""

import argparse
import contextlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from .. import formats
from ..core.recording import no_grad
from ..formats import checkpoint
from ..support.interrupts import errstate
from .models import load_net

TOLERANCE = 1e-3  # of an output's largest value


def run(options: argparse.Namespace) -> None:
    suffix = options.output.suffix.lower()
    if suffix not in (".onnx", ".safetensors", ".kmodel"):
        raise ValueError(f"the output's name must end in .onnx, .safetensors or .kmodel, got {options.output}")
    net = load_net(options)
    if net.params and len(options.files) < 2:
        raise ValueError("needs the net's .caffemodel too; without it the weights would be random")
    net.outputs = options.blobs or net.outputs
    keys, _ = net._plan(net.outputs)
    for layer in map(net.layers.get, keys) if suffix != ".safetensors" else ():
        if type(layer).__name__ == "DetectionOutput":
            advice = f"end the net before it, with --blobs {' '.join(layer.bottoms)}"
            raise ValueError(f"layer {layer.name!r} (DetectionOutput) cannot be exported; {advice}")
    if suffix == ".safetensors":
        checkpoint.save(options.output, net.state_dict())
    elif suffix == ".kmodel":
        images = _calibration(options)
        with _advising(net):
            formats.kmodel.export(net, options.output, images, mean=options.mean, scale=options.scale)
    else:
        with _advising(net):
            _to_onnx(net, options.output)
    print(f"wrote {options.output}")


@contextlib.contextmanager
def _advising(net: Any) -> Iterator[None]:
    """Put an exporter's refusal in the command's terms, and say how to leave out the layer that it names."""
    try:
        yield
    except ValueError as error:
        message = str(error).replace("mean= and scale=", "--mean and --scale")
        named = [key for key in net.layers if f"in layer {key}: " in message]
        if named and (ends := [name for name in net.layers[named[0]].bottoms if name not in net.inputs]):
            is_in_place = not set(ends).isdisjoint(net.layers[named[0]].tops)  # then the name means its result
            message += f". To end the net before that layer, use --blobs {'BLOB' if is_in_place else ' '.join(ends)}"
        raise ValueError(message) from None


def _calibration(options: argparse.Namespace) -> Any:
    if options.calibration is None:
        raise ValueError("a .kmodel needs --calibration, a .npy file of typical images (N, C, H, W)")
    with formats.files.blaming(options.calibration), open(options.calibration, "rb") as file:
        if not (start := file.read(200)).startswith(b"\x93NUMPY"):
            raise ValueError(
                "not a NumPy .npy file" + (f", but {kind}" if (kind := formats.files.impostor(start)) else "")
            )
        try:
            images = np.load(options.calibration, mmap_mode="r")
        except Exception as error:  # its header is Python, and fails in as many ways
            raise ValueError(f"the file is cut off or damaged, or holds objects ({error})") from None
        if images.dtype.kind not in "biuf":
            raise ValueError(f"it must hold real numbers, and has {images.dtype}")
        return images


def _to_onnx(net: Any, path: Path) -> None:
    rng, examples = np.random.default_rng(0), dict[str, Any]()
    for name in net._plan(net.outputs)[1]:
        if (shape := net.inputs[name]) is None:
            raise ValueError(f"the net does not declare the shape of {name!r}; give it, as in --shape 1,3,224,224")
        # Any input but the first may hold labels.
        examples[name] = (rng.integers(0, 2, shape) if examples else rng.standard_normal(shape)).astype(np.float32)
    formats.onnx.export(net, path, examples)
    if importlib.util.find_spec("onnxruntime") is None:
        print("not checked, since ONNX Runtime is not installed")
        return
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    with no_grad(), errstate(all="ignore"):
        expected = net.eval()(examples)
    worst = 0.0
    for (name, y), got in zip(expected.items(), session.run(None, examples)):
        gap, finite = np.inf, np.isfinite(y.data)  # random inputs may be outside the domain of a Log, for one
        if got.shape == y.shape:
            gap = np.abs(got[finite] - y.data[finite]).max(initial=0) / (np.abs(y.data[finite]).max(initial=0) or 1)
        if not gap <= TOLERANCE:
            raise ValueError(f"{path} was written, but in ONNX Runtime {name!r} differs by {gap:.1e} of its range")
        worst = max(worst, gap)
    print("inputs: " + ", ".join(f"{x.name} ({', '.join(map(str, x.shape))})" for x in session.get_inputs()))
    print(f"checked in ONNX Runtime: the outputs differ by at most {worst:.1e} of their range")
