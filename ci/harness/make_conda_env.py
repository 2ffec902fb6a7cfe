"""Makes a conda environment from conda-forge. It runs in the virtual environment that has py-rattler.

Usage: make_conda_env.py PREFIX CACHE SPEC...
"""

import asyncio
import os
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve


async def make(prefix: Path, cache: Path, specs: list[str]) -> None:
    gateway = Gateway(cache_dir=cache / "repodata")
    records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=cache / "packages", show_progress=False)


if __name__ == "__main__":
    asyncio.run(make(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    # The work is done, and py-rattler's threads sometimes crash an interpreter that shuts down in order.
    os._exit(0)
