"""A `DataLoader` on three ranks. Run as a module, this file is what each of them does."""

import numpy as np
import pytest

import kaiten as kt
import kaiten.functions as F
from kaiten import data
from kaiten.distributed import rank, size
from tests.distributed.programs import X, Y, start
from tests.distributed.test_distributed import launch
from tests.helpers import close


class Noisy(data.Dataset):
    def __len__(self):
        return 15  # the last batch of 7 has one sample, so two ranks get none

    def __getitem__(self, i):
        return X[i] + kt.random.normal(size=4, dtype=np.float32).data, Y[i]


def loader(**options):
    return data.DataLoader(Noisy(), 7, shuffle=True, generator=rank(), **options)


def fitted(epochs=3, workers=0, **options):
    model, optimizer = start()
    train = loader(num_workers=workers)
    history = kt.fit(model, optimizer, train, loss=F.cross_entropy, epochs=epochs, progress=False, **options)
    return model.state_dict() | {"loss": np.array(history["loss"])}


def on_each_rank():
    size()
    first = loader()
    batches = iter(first)
    parts = [next(batches)]
    state = first.state_dict()
    parts += batches
    (second := loader(num_workers=1)).load_state_dict(state)
    np.testing.assert_equal(list(second), parts[1:])
    with pytest.raises(ValueError, match=r"first batch .* pass shard=False"):
        list(data.DataLoader(X, 2, sampler=range(rank(), 9, 3)))
    fitted(1, checkpoint="run")
    np.testing.assert_equal(fitted(checkpoint="run"), straight := fitted(workers=1))
    return dict(
        parts=parts,
        fitted=straight,
        names=list(data.DataLoader([{"name": "a"}], 1)),
        whole=list(data.DataLoader(range(6), 6, shard=False)),
        sampled=list(data.DataLoader(range(6), 2, sampler=data.DistributedSampler(range(6), shuffle=False))),
    )


def test_three_ranks_load_and_train_as_one_process_does(tmp_path):
    assert "Warning" not in launch(tmp_path, 3, "-m", "tests.distributed.test_loaders")
    ranks = [kt.load(tmp_path / f"result.{i}") for i in range(3)]
    for i, whole in enumerate(loader()):
        np.testing.assert_equal([np.concatenate([each["parts"][i][j] for each in ranks]) for j in (0, 1)], whole)
    for name, value in fitted().items():
        for each in ranks:
            close(each["fitted"][name], value, 1e-5)
    assert [each["names"] for each in ranks] == [[{"name": ["a"]}], [{"name": []}], [{"name": []}]]
    np.testing.assert_equal([each["whole"] for each in ranks], [[np.arange(6)]] * 3)
    np.testing.assert_equal([each["sampled"] for each in ranks], [[[0, 3]], [[1, 4]], [[2, 5]]])


if __name__ == "__main__":
    kt.save(f"result.{rank()}", on_each_rank())
