"""How long the simulator takes for one picture: `python -m benchmarks.kmodel FILE...`."""

import statistics
import sys
import timeit

import numpy as np

from kaiten.formats import kmodel

if __name__ == "__main__":
    for path in sys.argv[1:]:
        model = kmodel.load(path)
        x = np.random.default_rng(0).integers(0, 256, model.input_shape, np.uint8)
        times = timeit.repeat(lambda model=model, x=x: model.run(x), number=1, repeat=21)
        print(f"{path}: {statistics.median(times):.3f} s, and {times[0]:.1f} s for the first picture")
