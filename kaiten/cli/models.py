"""What `inspect` and `convert` share: telling files apart, and loading a Caffe net."""

import argparse
import re
from pathlib import Path
from typing import Any

from .. import formats
from ..formats import files

_SUFFIXES = {"kfpkg": "kmodel", "json": "safetensors"} | {
    kind: kind for kind in ("caffemodel", "binaryproto", "kmodel", "safetensors")
}


def kind_of(path: Path) -> str:
    """By the name where that settles it, and otherwise by the content."""
    if path.is_dir():
        return "safetensors"
    with open(path, "rb") as file:
        start = file.read(1 << 16)
    if kind := _SUFFIXES.get(suffix := path.suffix.lower()[1:]):
        return kind
    named_idx = re.search(r"(?i)([.-]idx\d?|[.-]ubyte)(\.gz|\.bz2|\.xz)*$|[.-]idx\d-\w+$", path.name)
    if named_idx or (start[:2] in (b"\0\0", b"\x1f\x8b") and suffix != "prototxt"):
        return "idx"
    if suffix == "prototxt" or (start and min(start) > 8 and not files.impostor(start)):
        return "solver" if re.search(rb"(?m)^[^#\n]*?\bbase_lr\s*:", start) else "prototxt"
    if start[8:9] == b"{":
        return "safetensors"
    what = files.impostor(start) or ("of no kind that kaiten reads" if start else "empty")
    raise ValueError(f"{path}: is {what}. kaiten reads Caffe's files, kmodel, safetensors and IDX")


def add_net_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--phase", choices=("test", "train"), default="test", help="of a Caffe net (default test)")
    parser.add_argument("--stage", action="append", default=[], help="switch a stage on; may be repeated")
    parser.add_argument(
        "--shape", action="append", default=[], metavar="[NAME=]N,C,H,W", help="of an input, by default the first"
    )


def load_net(options: argparse.Namespace) -> Any:
    paths = sorted(options.files, key=lambda path: kind_of(path) != "prototxt")
    if [kind_of(path) for path in paths] not in (["prototxt"], ["prototxt", "caffemodel"]):
        raise ValueError(f"needs a net's .prototxt and its .caffemodel, got {', '.join(map(str, paths))}")
    with files.blaming(paths[0]):
        declared = formats.caffe.prototxt.read(paths[0], options.phase, options.stage).inputs
    shapes = {}
    for text in options.shape:
        if not (match := re.fullmatch(r"(?:(.+)=)?(\d+(?:[,x]\d+)*)", text)) or not declared:
            raise ValueError(f"--shape needs a form such as 1,3,224,224 or data=1,3,224,224, got {text!r}")
        shapes[match[1] or next(iter(declared))] = [int(n) for n in re.split("[,x]", match[2])]
    for name, shape in declared.items() if shapes else ():  # labels follow the batch
        if name not in shapes and len(shape or [0]) == 1:
            shapes[name] = next(iter(shapes.values()))[:1]
    return formats.caffe.load(*paths, phase=options.phase, stages=options.stage, input_shapes=shapes)
