"""`ImageFolder`."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from ..data import Dataset
from .pictures import default_loader, pillow

EXTENSIONS = ".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"
NEED_A_PLUGIN = ".heic", ".heif", ".jxl"
# What archivers, file servers and Python leave behind. Some hold thumbnails, or other files with a picture's name.
LITTER = "__MACOSX", "__pycache__", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"


class NoPicturesError(FileNotFoundError, ValueError):
    """A folder lacks the classes or the pictures that it should hold."""


class ImageFolder(Dataset[tuple[Any, Any]]):
    """Pairs of a picture and its label, from a folder that has a folder for each class: `root/cat/01.jpg`.

    The `classes` are numbered in sorted order, and each is searched to any depth. Hidden files and folders are passed
    over. So are files without a picture's extension, unless `is_valid_file` is given and accepts their paths.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[Any], Any] | None = None,
        loader: Callable[[str], Any] = default_loader,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        self.root, self.loader = os.path.expanduser(root), loader
        self.transform, self.target_transform = transform, target_transform
        if not os.path.isdir(self.root):
            raise NoPicturesError(f"ImageFolder: there is no folder {self.root}")
        self.classes, self.class_to_idx = self.find_classes(self.root)
        found = [(path, i) for name, i in self.class_to_idx.items() for path in _files(os.path.join(self.root, name))]
        accepts = is_valid_file or _by_extension([path for path, _ in found])
        self.samples = self.imgs = [(path, label) for path, label in found if accepts(path)]
        self.targets = [label for _, label in self.samples]
        labels = set(self.targets)
        if (empty := [name for name, i in self.class_to_idx.items() if i not in labels]) and not allow_empty:
            raise NoPicturesError(
                f"ImageFolder: found no pictures for the classes {empty} in {self.root}; "
                "move those folders away, or pass allow_empty=True to keep their numbers"
            )

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        """The names of the classes, and the label of each. A subclass may choose others."""
        classes = [name for name in _visible(directory) if os.path.isdir(os.path.join(directory, name))]
        if not classes:
            raise NoPicturesError(f"ImageFolder: {directory} needs a folder for each class, as in cat/01.jpg")
        return classes, {name: label for label, name in enumerate(classes)}

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, label = self.samples[index]
        picture = self.loader(path)
        try:
            picture = picture if self.transform is None else self.transform(picture)
        except Exception as error:
            error.add_note(f"while transforming {path}")
            raise
        return picture, label if self.target_transform is None else self.target_transform(label)

    def __len__(self) -> int:
        return len(self.samples)

    def __repr__(self) -> str:
        return f"<ImageFolder of {len(self)} pictures in {len(self.classes)} classes, at {self.root}>"


def _visible(folder: str) -> list[str]:
    return sorted(name for name in os.listdir(folder) if not name.startswith(".") and name not in LITTER)


def _files(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """A folder's own files, and then those of its folders. Links are followed, unless they lead back up."""
    above += (os.path.join(os.path.realpath(folder), ""),)
    paths = {(path := os.path.join(folder, name)): os.path.isdir(path) for name in _visible(folder)}
    yield from (path for path, is_folder in paths.items() if not is_folder)
    for path in filter(paths.get, paths):
        if not any(each.startswith(os.path.join(os.path.realpath(path), "")) for each in above):
            yield from _files(path, above)


def _by_extension(paths: list[str]) -> Callable[[str], bool]:
    """The test for a picture's name. Photographs that fail it only for lack of a plugin get a warning."""
    readable = EXTENSIONS + tuple(each for each in NEED_A_PLUGIN if each in pillow().registered_extensions())
    if lost := [path for path in paths if path.lower().endswith(NEED_A_PLUGIN) and not path.lower().endswith(readable)]:
        warnings.warn(
            f"ImageFolder: left out {len(lost)} pictures, such as {lost[0]}, that Pillow reads only with a plugin; "
            "convert them, or register one such as pillow-heif",
            stacklevel=3,
        )
    return lambda path: path.lower().endswith(readable)
