import numpy as np
import onnxruntime

import kaiten as kt
from kaiten.formats import onnx
from kaiten.support import trees
from tests.helpers import close


class Exported:
    """A model beside its ONNX file."""

    def __init__(self, folder, model, *examples, **options):
        onnx.export(model, folder / "model.onnx", *examples, **options)
        settings = onnxruntime.SessionOptions()
        settings.log_severity_level, settings.intra_op_num_threads = 3, 1
        self.model, self.session = model, onnxruntime.InferenceSession(folder / "model.onnx", settings)
        self.shapes = {x.name: x.shape for x in self.session.get_inputs()}
        self.outputs = [y.name for y in self.session.get_outputs()]

    def run(self, *inputs):
        return self.session.run(None, dict(zip(self.shapes, map(np.asarray, trees.leaves(inputs)), strict=True)))

    def check(self, *inputs, tolerance=1e-4):
        expected = trees.leaves(self.model(*trees.map_leaves(kt.array, inputs)))
        for got, wanted in zip(self.run(*inputs), expected, strict=True):
            close(got, wanted, tolerance)
            assert got.dtype == wanted.dtype
