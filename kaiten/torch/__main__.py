"""`python -m kaiten.torch SCRIPT [ARG...]` runs a program that was written for PyTorch."""

import runpy
import sys
from pathlib import Path

from ._installing import install


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print("usage: python -m kaiten.torch SCRIPT [ARG...]\n\nRuns SCRIPT with kaiten in the place of PyTorch.")
        sys.exit(0 if sys.argv[1:] in (["-h"], ["--help"]) else 2)
    del sys.argv[0]
    if not (script := Path(sys.argv[0])).exists():
        sys.exit(f"kaiten.torch: there is no file {script}")
    install()
    sys.path[0] = str(script.resolve().parent)
    runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main()
