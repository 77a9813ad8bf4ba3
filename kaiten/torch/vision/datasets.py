"""Data sets of Pillow images, found where torchvision keeps their files."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ... import data
from ... import vision as own_vision
from ...data import datasets, sources
from ...formats import files, pytorch
from ...vision.pictures import pillow
from .._paths import alias, missing
from .._tensor import Tensor, box

# ruff: noqa: RUF012

MOST_BATCH_BYTES = 100 << 20  # one of CIFAR-10's has 30 MiB


class VisionDataset(data.Dataset[Any]):
    def __init__(
        self, root: Any = None, transforms: Any = None, transform: Any = None, target_transform: Any = None
    ) -> None:
        if transforms is not None and (transform is not None or target_transform is not None):
            raise ValueError(f"{type(self).__name__}: give transforms, or transform and target_transform, not both")
        self.root = os.path.expanduser(root) if isinstance(root, str) else root
        self.transform, self.target_transform = transform, target_transform
        self.transforms = self._each if transforms is None and (transform or target_transform) else transforms

    def _each(self, image: Any, target: Any) -> tuple[Any, Any]:
        image = image if self.transform is None else self.transform(image)
        return image, target if self.target_transform is None else self.target_transform(target)

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} has no __len__ method")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} pictures at {self.root}, with the transform {self.transform}>"


class _Labelled(VisionDataset):
    classes: list[str]
    data: Any
    targets: Any

    def __init__(
        self, root: Any, train: bool = True, transform: Any = None, target_transform: Any = None, download: bool = False
    ) -> None:
        super().__init__(root, None, transform, target_transform)
        self.train = train
        self.data, self.targets = self._load(download)

    def _load(self, download: bool) -> tuple[Any, Any]:
        raise NotImplementedError

    def _folder(self, source: sources.Source, own: Path, names: Sequence[str], download: bool) -> Path | None:
        """Where the files are or will be. Before any download, kaiten's own places are tried, which None stands for."""
        if source.find(own, *names):
            return own
        if source.find(None, *names):
            return None
        if not download:
            raise RuntimeError(f"{type(self).__name__}: the data set is not in {own}; pass download=True")
        return own

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: i for i, name in enumerate(self.classes)}

    def __getitem__(self, index: Any) -> tuple[Any, Any]:
        images, labels = (x._x.data if isinstance(x, Tensor) else x for x in (self.data, self.targets))
        return self._each(pillow().fromarray(np.asarray(images[index])), int(labels[index]))

    def __len__(self) -> int:
        return len(self.data)


class MNIST(_Labelled):
    _source, _title = sources.MNIST, "MNIST"
    classes = [
        f"{i} - {name}"
        for i, name in enumerate(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])
    ]

    train_data = test_data = property(lambda self: self.data)
    train_labels = test_labels = property(lambda self: self.targets)

    @property
    def raw_folder(self) -> str:
        return os.path.join(self.root, self._title, "raw")

    def _load(self, download: bool) -> tuple[Any, Any]:
        part, own = "train" if self.train else "t10k", Path(self.raw_folder)
        names = datasets.idx_names(part, "images", 3)
        if (folder := self._folder(self._source, own, names, download)) and not self._source.find(own, *names):
            for name in self._source.checksums:  # all, since programs then open the other part without `download`
                self._source.download(own, name)
        images, labels, _ = datasets.idx_pair(self._source, folder, part)
        return box(np.require(images, requirements="W")), box(labels.astype(np.int64))


class FashionMNIST(MNIST):
    _source, _title = sources.FASHION_MNIST, "FashionMNIST"
    classes = ["T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"]


class CIFAR10(_Labelled):
    """It reads torchvision's pickled batches, as data. What it downloads is the binary version."""

    classes = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]

    def _load(self, download: bool) -> tuple[Any, Any]:
        chosen, root = slice(5) if self.train else slice(5, None), Path(self.root)
        pickles = [root / "cifar-10-batches-py" / name.removesuffix(".bin") for name in datasets.CIFAR_FILES[chosen]]
        if all(path.is_file() for path in pickles):
            records = np.concatenate([*map(_pickled_records, pickles)])
        else:
            names = [*sources.CIFAR10.checksums, datasets.CIFAR_FILES[-1]]
            folder = self._folder(sources.CIFAR10, root, names, download)
            records = np.concatenate(datasets.cifar_batches(folder)[chosen])
        return records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), records[:, 0].tolist()


def _pickled_records(path: Path) -> Any:
    """A batch as the binary version has it: each row is a label and the pixels."""
    with files.blaming(path):
        match pytorch.read_plain(files.read(path, MOST_BATCH_BYTES)):
            case {"data": np.ndarray() as pixels, "labels": list(labels)} | {
                b"data": np.ndarray() as pixels,
                b"labels": list(labels),
            }:
                are_labels = all(isinstance(x, int | np.integer) and 0 <= x < datasets.CLASSES for x in labels)
                if are_labels and (pixels.dtype, pixels.shape) == (np.uint8, (len(labels), datasets.CIFAR_RECORD - 1)):
                    return np.column_stack([np.array(labels, np.uint8), pixels])
        raise ValueError("not a batch of CIFAR-10, which has rows of 3,072 bytes as 'data', and their 'labels'")


def pil_loader(path: str) -> Any:
    """As torchvision's, this heeds neither orientation nor transparency. `kaiten.vision.default_loader` does."""
    with pillow().open(path) as picture:
        return picture.convert("RGB")


class ImageFolder(own_vision.ImageFolder):
    def __init__(
        self,
        root: Any,
        transform: Any = None,
        target_transform: Any = None,
        loader: Any = pil_loader,
        is_valid_file: Any = None,
        allow_empty: bool = False,
    ) -> None:
        super().__init__(root, transform, target_transform, loader, is_valid_file, allow_empty)


class FakeData(VisionDataset):
    """Noise, which depends only on the index."""

    def __init__(
        self,
        size: int = 1000,
        image_size: tuple[int, int, int] = (3, 224, 224),
        num_classes: int = 10,
        transform: Any = None,
        target_transform: Any = None,
        random_offset: int = 0,
    ) -> None:
        super().__init__(None, None, transform, target_transform)
        self.size, self.image_size, self.num_classes, self.random_offset = size, image_size, num_classes, random_offset

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        rng = np.random.default_rng(range(self.size)[index] + self.random_offset)
        pixels = rng.integers(256, size=self.image_size, dtype=np.uint8)
        picture = own_vision.transforms.ToPILImage()(box(pixels)._x)
        return self._each(picture, int(rng.integers(self.num_classes)))

    def __len__(self) -> int:
        return self.size


__all__ = ["CIFAR10", "MNIST", "FakeData", "FashionMNIST", "ImageFolder", "VisionDataset"]
__getattr__ = missing(__name__)
__path__: list[str] = []  # so that the paths below can be imported
alias("vision.datasets.mnist vision.datasets.cifar vision.datasets.vision", __name__)
alias("vision.datasets.folder", ImageFolder=ImageFolder, default_loader=pil_loader, pil_loader=pil_loader)
