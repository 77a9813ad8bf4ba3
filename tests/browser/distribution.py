"""Puts together a small Pyodide distribution in the virtual environment, so that the tests need no network.

The interpreter is from npm, and the packages are those that pip finds. Matplotlib and safetensors publish no wheel
for WebAssembly, so empty packages stand in for them: kaiten can be installed, but it cannot plot or save.
"""

import hashlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

PREFIX = Path(sys.prefix) / "pyodide"
HOME = PREFIX / "node_modules/pyodide"
READY = HOME / "ready"

PYODIDE, NUMPY = "314.0.8", "2.6.0"
FOR_KAITEN = "numpy", "threadpoolctl", "tqdm"
FOR_JUPYTER = "ipython", "jedi", "micropip", "packaging", "platformdirs", "requests"
EMPTY = "matplotlib", "safetensors"


def write_empty_wheel(name, version):
    with zipfile.ZipFile(HOME / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        wheel.writestr(f"{name}-{version}.dist-info/METADATA", metadata)


def main():
    subprocess.run(["npm", "install", "--silent", f"--prefix={PREFIX}", f"pyodide@{PYODIDE}"], check=True)
    lock = json.loads((HOME / "pyodide-lock.json").read_text("utf-8"))
    known, names = lock["packages"], [*FOR_KAITEN, *FOR_JUPYTER]
    for name in names:  # which grows
        names += {each.replace("_", "-") for each in known[name]["depends"]} - {*names}
    known["numpy"]["version"] = NUMPY
    python, abi = lock["info"]["python"], lock["info"]["abi_version"]
    target = f"--python-version={python}", f"--platform=pyemscripten_{abi}_wasm32", "--only-binary=:all:"
    pins = [f"{name}=={known[name]['version']}" for name in names]
    pip = sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", f"--dest={HOME}"
    subprocess.run([*pip, *target, *pins], check=True)
    for name in EMPTY:
        write_empty_wheel(name, known[name]["version"])
        known[name]["depends"] = []
    wheels = {path.name.split("-")[0].lower().replace("_", "-"): path for path in HOME.glob("*.whl")}
    lock["packages"] = {
        name: known[name] | dict(file_name=path.name, sha256=hashlib.sha256(path.read_bytes()).hexdigest())
        for name, path in wheels.items()
    }
    (HOME / "pyodide-lock.json").write_text(json.dumps(lock), "utf-8")
    READY.touch()


if __name__ == "__main__":
    main()
