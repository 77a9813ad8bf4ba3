"""`SummaryWriter`, over the event files of the `tensorboard` package."""

from __future__ import annotations

import os
import socket
import time
from pathlib import Path
from typing import Any, NoReturn, Self
from urllib.parse import quote

import numpy as np

from ....core.recording import enable_grad
from ....support.extras import require
from ....support.trees import leaves
from ..._tensor import Tensor, box, lacks
from . import _summaries


def _part(name: str) -> Any:
    return require(f"tensorboard.{name}", "tensorboard")


class SummaryWriter:
    """Writes what `tensorboard --logdir` shows."""

    def __init__(
        self,
        log_dir: Any = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self.log_dir = log_dir or os.path.join(
            "runs", f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        )
        self._settings = max_queue, flush_secs, filename_suffix
        self._files: dict[str, Any] = {}
        self._projector = _part("plugins.projector").ProjectorConfig()
        self._file("")
        if purge_step is not None:
            self._event(purge_step, None, file_version="brain.Event:2")
            self._event(purge_step, None, session_log=dict(status="START"))

    def _file(self, run: str) -> Any:
        if run not in self._files:
            opened = _part("summary.writer.event_file_writer").EventFileWriter
            self._files[run] = opened(os.path.join(self.log_dir, run), *self._settings)
        return self._files[run]

    def _event(self, step: Any, walltime: float | None, run: str = "", **fields: Any) -> None:
        fields |= dict(wall_time=time.time() if walltime is None else walltime, step=0 if step is None else int(step))
        self._file(run).add_event(_part("compat.proto.event_pb2").Event(**fields))

    def _add(self, tag: str, value: _summaries.Fields, step: Any, walltime: float | None, run: str = "") -> None:
        self._event(step, walltime, run, summary=dict(value=[dict(tag=tag, **value)]))

    def get_logdir(self) -> Any:
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Any = None,
        walltime: float | None = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        self._add(tag, _summaries.scalar(scalar_value, new_style, double_precision), global_step, walltime)

    def add_scalars(
        self, main_tag: str, tag_scalar_dict: dict[str, Any], global_step: Any = None, walltime: float | None = None
    ) -> None:
        for tag, value in tag_scalar_dict.items():
            self._add(main_tag, _summaries.scalar(value), global_step, walltime, f"{main_tag.replace('/', '_')}_{tag}")

    def add_text(self, tag: str, text_string: str, global_step: Any = None, walltime: float | None = None) -> None:
        self._add(f"{tag}/text_summary", _summaries.text(text_string), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Any = None,
        bins: Any = "tensorflow",
        walltime: float | None = None,
        max_bins: int | None = None,
    ) -> None:
        self._add(tag, _summaries.histogram(values, bins, max_bins), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "CHW",
    ) -> None:
        self._add(tag, _summaries.image(img_tensor, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Any = None,
        walltime: float | None = None,
        dataformats: str = "NCHW",
    ) -> None:
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_figure(
        self, tag: str, figure: Any, global_step: Any = None, close: bool = True, walltime: float | None = None
    ) -> None:
        from matplotlib import pyplot
        from matplotlib.backends.backend_agg import FigureCanvasAgg

        pictures = []
        for each in figure if isinstance(figure, list) else [figure]:
            canvas: Any = FigureCanvasAgg(each)
            canvas.draw()
            pictures.append(np.array(canvas.buffer_rgba())[..., :3])
            if close:
                pyplot.close(each)
        self.add_image(tag, np.stack(pictures), global_step, walltime, "NHWC")

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Any = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: float | None = None,
    ) -> None:
        self._add(tag, _summaries.pr_curve(labels, predictions, num_thresholds, weights), global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: dict[str, Any],
        metric_dict: dict[str, Any],
        hparam_domain_discrete: Any = None,
        run_name: str | None = None,
        global_step: Any = None,
    ) -> None:
        if hparam_domain_discrete:
            lacks("add_hparams' hparam_domain_discrete")
        given = {name: x.item() if isinstance(x, Tensor) else x for name, x in hparam_dict.items() if x is not None}
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            run._event(global_step, None, summary=_part("plugins.hparams.summary_v2").hparams_pb(given))
            for name, value in metric_dict.items():
                run.add_scalar(name, value, global_step)

    def add_graph(
        self, model: Any, input_to_model: Any = None, verbose: bool = False, use_strict_trace: bool = True
    ) -> None:
        """The tape of one call in eval mode, so only the ops that a gradient would pass through."""
        inputs: list[Any] = [*input_to_model] if isinstance(input_to_model, tuple | list) else [input_to_model]
        named = {name.replace(".", "/"): parameter for name, parameter in model.named_parameters()}
        for i, x in enumerate(inputs):
            if isinstance(x, Tensor) and x.is_floating_point():
                inputs[i] = named[f"input/{i}"] = x.detach().requires_grad_()
        modes = [(module, module.training) for module in model.modules()]
        try:
            with enable_grad():
                outputs = [x for x in box(leaves(model.eval()(*inputs))) if isinstance(x, Tensor)]
        finally:
            for module, mode in modes:
                module.training = mode
        nodes = [*_summaries.graph(outputs, named)]
        graph = _part("compat.proto.graph_pb2").GraphDef(node=nodes, versions=dict(producer=22))
        if verbose:
            print(graph)
        self._event(None, None, graph_def=graph.SerializeToString())

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Any = None,
        tag: str = "default",
        metadata_header: list[str] | None = None,
    ) -> None:
        points, step = _summaries.numbers(mat), f"{int(global_step or 0):05}"
        if points.ndim != 2 or any(x is not None and len(x) != len(points) for x in (metadata, label_img)):
            raise ValueError(f"add_embedding: needs a matrix with a row for each label and image, got {points.shape}")
        folder = f"{step}/{quote(tag, safe='')}"
        Path(self.log_dir, folder).mkdir(parents=True, exist_ok=True)
        entry = self._projector.embeddings.add(tensor_name=f"{tag}:{step}", tensor_path=f"{folder}/tensors.tsv")
        tables = {entry.tensor_path: points.tolist()}
        if metadata is not None:
            entry.metadata_path = f"{folder}/metadata.tsv"
            tables[entry.metadata_path] = [metadata_header, *metadata] if metadata_header else [[x] for x in metadata]
        for path, rows in tables.items():
            Path(self.log_dir, path).write_bytes("".join("\t".join(map(str, row)) + "\n" for row in rows).encode())
        if label_img is not None:
            across, (height, width) = int(np.ceil(len(points) ** 0.5)), label_img.shape[2:]
            entry.sprite.image_path = f"{folder}/sprite.png"
            entry.sprite.single_image_dim.extend([width, height])
            sprite = _summaries.picture(label_img, "NCHW", across, across * height)
            sprite.save(Path(self.log_dir, entry.sprite.image_path))
        _part("plugins.projector").visualize_embeddings(os.fspath(self.log_dir), self._projector)

    def flush(self) -> None:
        for file in self._files.values():
            file.flush()

    def close(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"kaiten.torch's SummaryWriter has no attribute {name!r}", name=name, obj=self)
