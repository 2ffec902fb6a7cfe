"""`sdk fetch` into an empty cache."""

import json
from pathlib import Path

from measure import Row, clear, medians, no_slower, run, tensor_core, timed


def cold(work: Path) -> list[Row]:
    project, cache = tensor_core(work / "project"), work / "cache"
    packages = json.loads(run(project, "xtask-dist", "sdk", "list", "--variant", "gpu-cu101", "--json"))["packages"]
    stems = (it["file"].removesuffix(".conda").removesuffix(".tar.bz2") for it in packages)
    specs = ["=".join(stem.rsplit("-", 2)) for stem in stems]
    create = ("create", "--yes", "--no-deps", "--override-channels", "-c", "conda-forge", "-r", str(cache), "-n", "sdk")

    def from_nothing(*words: str) -> float:
        clear(cache)
        return timed(project, *words, XTASK_DIST_CACHE=cache, CONDA_PKGS_DIRS=cache / "pkgs")

    times = medians(
        3,
        {
            "fetch": lambda: from_nothing("xtask-dist", "sdk", "fetch", "--variant", "gpu-cu101"),
            "micromamba": lambda: from_nothing("micromamba", *create, *specs),
        },
    )
    what = f"Cold `sdk fetch --variant gpu-cu101`, {sum(it['size'] for it in packages) / 1e6:.0f} MB"
    return [no_slower(what, times["fetch"], "`micromamba create --no-deps`", times["micromamba"])]
