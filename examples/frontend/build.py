"""Builds the wheel of `tensor`, with an extra for each variant. In matrix.toml:

[frontend.python]
command = ["python3", "examples/frontend/build.py"]
artifacts = ["{out}/*.whl"]
"""

import base64
import hashlib
import os
import zipfile
from pathlib import Path

version, native = os.environ["XTASK_DIST_PYTHON_VERSION"], os.environ["XTASK_DIST_WHEEL"]
metadata = ["Metadata-Version: 2.1", "Name: tensor", f"Version: {version}", f"Requires-Dist: {native}=={version}"]
for extra in os.environ["XTASK_DIST_EXTRAS"].split(","):
    metadata += [f"Provides-Extra: {extra}", f'Requires-Dist: {native}[{extra}]=={version}; extra == "{extra}"']

info = f"tensor-{version}.dist-info"
files = {
    "tensor/__init__.py": Path(__file__).with_name("tensor").joinpath("__init__.py").read_bytes(),
    f"{info}/METADATA": "\n".join([*metadata, ""]).encode(),
    f"{info}/WHEEL": b"Wheel-Version: 1.0\nGenerator: build.py\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}
record = ""
for name, content in files.items():
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    record += f"{name},sha256={digest},{len(content)}\n"
files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

with zipfile.ZipFile(Path(os.environ["XTASK_DIST_OUT"], f"tensor-{version}-py3-none-any.whl"), "w") as wheel:
    for name, content in files.items():
        # A ZipInfo is dated 1980. A second build must give the same bytes, or a publish could not be resumed.
        wheel.writestr(zipfile.ZipInfo(name), content)
