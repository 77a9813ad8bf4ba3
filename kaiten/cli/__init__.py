"""The `kaiten` command."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import __version__
from . import converting, inspecting, models


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="kaiten", description="Define-by-run autograd on NumPy and Numba.")
    parser.add_argument("--version", action="version", version=f"kaiten {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    demo = commands.add_parser("demo", help="train a small CNN on handwritten digits")
    demo.add_argument("--seed", type=int, default=0, help="for the weights, the shuffling and the pooling (default 0)")
    demo.add_argument("-o", "--output", type=Path, default=Path("kaiten-demo.png"), help="where the picture goes")
    demo.set_defaults(run=_demo)

    inspect = commands.add_parser("inspect", help="print the layers, shapes and parameters in a file")
    models.add_net_options(inspect)
    inspect.set_defaults(run=inspecting.run)

    convert = commands.add_parser("convert", help="turn a .prototxt and a .caffemodel into another format")
    models.add_net_options(convert)
    convert.add_argument("-o", "--output", type=Path, required=True, help="a .onnx, .safetensors or .kmodel file")
    convert.add_argument("--blobs", nargs="+", metavar="BLOB", help="the outputs, in place of the net's own")
    convert.add_argument("--calibration", type=Path, help="for a .kmodel: a .npy file of typical images (N, C, H, W)")
    convert.add_argument("--mean", type=float, nargs="+", help="for a .kmodel: the net takes (pixel - mean) * scale")
    convert.add_argument("--scale", type=float, nargs="+", help="one number, or one for each channel")
    convert.set_defaults(run=converting.run)

    options = parser.parse_args(arguments)
    try:
        options.run(options)
    except BrokenPipeError:  # as when the output goes to `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (ValueError, OSError, MemoryError, ModuleNotFoundError) as error:
        parser.exit(1, f"kaiten: {error}\n")
    except KeyboardInterrupt:
        return 130
    return 0


def _demo(options: argparse.Namespace) -> None:
    from . import demo

    if not options.output.parent.is_dir():
        raise ValueError(f"cannot save {options.output}: there is no folder {options.output.parent}")
    accuracy = demo.run(options.seed % 2**64, options.output)
    print(f"picture: {options.output}")
    print(f"test accuracy: {accuracy:.3f}")
