"""Adds a JupyterLite copy of the course to the manual in `site/`, and points the manual's links at it."""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent
SITE = ROOT / "site"
INSTALL = "%pip install -q kaiten-autograd"  # from the site's own wheel: the settings forbid any other source
SETTINGS = {
    "appName": "kaiten",
    "settingsOverrides": {"@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"}},
    "litePluginSettings": {"@jupyterlite/pyodide-kernel-extension:kernel": {"disablePyPIFallback": True}},
}


def build_wheel(folder):
    """From a copy of the source, so that no earlier build's files get in."""
    with tempfile.TemporaryDirectory() as copy:
        leftovers = shutil.ignore_patterns(".*", "__pycache__", "build", "site", "*.egg-info", "*venv*")
        shutil.copytree(ROOT, copy, ignore=leftovers, dirs_exist_ok=True)
        build = f"import setuptools.build_meta as backend; backend.build_wheel({str(folder)!r})"
        subprocess.run([sys.executable, "-c", build], cwd=copy, check=True, capture_output=True)
    return next(folder.glob("kaiten*.whl"))


def prepare(path):
    """Add the cell that installs kaiten. Saved outputs go, since Jupyter would not trust their pictures."""
    notebook = json.loads(path.read_text("utf-8"))
    cell = dict(cell_type="code", id="install", source=INSTALL, metadata={})
    notebook["cells"].insert(1, cell)
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            cell |= dict(outputs=[], execution_count=None)
    notebook["metadata"]["kernelspec"] |= dict(name="python", display_name="Python (Pyodide)")
    path.write_text(json.dumps(notebook), "utf-8")


def main():
    with tempfile.TemporaryDirectory() as folder:
        lite = Path(folder)
        shutil.copytree(ROOT / "examples/notebooks", lite / "files", ignore=shutil.ignore_patterns(".*", "__*"))
        for path in lite.glob("files/*.ipynb"):
            prepare(path)
        (lite / "jupyter-lite.json").write_text(json.dumps({"jupyter-config-data": SETTINGS}), "utf-8")
        build_wheel(lite / "pypi")
        # Pyodide has all else that kaiten and the kernel need.
        fetch = "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:", "--dest=pypi", "comm", "pooch"
        build = "jupyterlite_core", "build", "--no-sourcemaps", f"--output-dir={SITE / 'course'}"
        for command in fetch, build:
            subprocess.run([sys.executable, "-m", *command], cwd=lite, check=True, stdout=subprocess.DEVNULL)
    for page in SITE.glob("*.html"):
        text = page.read_text("utf-8")
        page.write_text(re.sub(r'(?<=href=")source/examples/notebooks/', "course/lab/index.html?path=", text), "utf-8")
    print(f"Serve {SITE} as static files, as with `python -m http.server -d {SITE}`")


if __name__ == "__main__":
    main()
