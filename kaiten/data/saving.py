"""Writing a file so that a crash or a Ctrl-C leaves either the old one or the new one."""

import errno
import os
from pathlib import Path


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """The new file replaces an old one only once it is whole and on disk."""
    check_replaceable(Path(path))
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path.name}: there is no folder {path.parent}")
    partial = path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            if path.exists():
                partial.chmod(path.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    sync(path.parent)  # the new name is a change to the folder


def check_replaceable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder, where a file should be")
    if path.exists() and not path.is_file():
        raise ValueError(f"cannot save {path}: it is a pipe, a device or a socket, which saving would replace")


def sync(path: str | os.PathLike[str]) -> None:
    """Wait until a file or a folder is on disk, where the system offers that. Windows and some mounts do not."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOTSUP):
            raise
