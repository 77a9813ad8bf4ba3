"""Where the files of a data set are found, or else fetched from."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .saving import check_replaceable, sync

Root = str | os.PathLike[str] | None


class Source(NamedTuple):
    name: str
    url: str
    checksums: Mapping[str, str]  # of the files as published
    subfolders: tuple[str, ...]  # where other tools put them, under a root
    system_folder: Path | None = None

    def folders(self, root: Root) -> list[Path]:
        """Where to look, in order. Downloads go to the first."""
        if root is not None:
            if Path(root).expanduser().is_file():
                raise NotADirectoryError(
                    f"{self.name}: root must be the folder that holds the files, and {root} is a file"
                )
            return [Path(root).expanduser() / folder for folder in ("", *self.subfolders)]
        import pooch

        cache = Path(os.environ.get("KAITEN_DATA") or pooch.os_cache("kaiten")).expanduser() / self.name
        return [cache] if self.system_folder is None else [cache, self.system_folder]

    def find(self, root: Root, *names: str) -> Path | None:
        # Some programs unpack each file into a folder of the same name.
        paths = (folder / inner / name for folder in self.folders(root) for name in names for inner in ("", name))
        return next((path for path in paths if path.is_file()), None)

    def download(self, root: Root, name: str) -> Path:
        """Fetch a file. It gets its name only once its checksum is right, so a broken download leaves nothing."""
        import pooch

        def fetch(url: str, partial: str, *_: object) -> None:
            pooch.HTTPDownloader(progressbar=True)(url, partial, None)
            sync(partial)

        folder = self.folders(root)[0]
        check_replaceable(folder / name)
        try:
            path = Path(pooch.retrieve(self.url + name, self.checksums[name], name, folder, downloader=fetch))
        except ValueError as error:
            raise ValueError(f"{self.name}: the download of {self.url + name} failed its checksum: {error}") from None
        except OSError as error:
            raise FileNotFoundError(
                f"{self.name}: {name} is not in {folder}, and could not be downloaded from {self.url} "
                f"({type(error).__name__}). Put it there, or pass root= a folder that has it"
            ) from error
        sync(folder)
        return path


MNIST = Source(
    "mnist",
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    {
        "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    },
    ("mnist", "MNIST/raw"),
)
FASHION_MNIST = Source(
    "fashion_mnist",
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
    {
        "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    },
    ("fashion_mnist", "fashion-mnist", "FashionMNIST/raw"),
    Path("/usr/share/datasets/fashion-mnist"),  # Debian's dataset-fashion-mnist
)
CIFAR10 = Source(
    "cifar10",
    "https://www.cs.toronto.edu/~kriz/",
    {"cifar-10-binary.tar.gz": "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"},
    ("cifar10", "cifar-10-batches-bin"),
)
