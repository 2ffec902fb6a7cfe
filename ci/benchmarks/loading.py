"""What the Python loader adds to the start of a process."""

from functools import partial
from pathlib import Path

from measure import Row, medians, run, seconds, tensor_core, timed

PROGRAMS = {
    "python": "pass",
    "ctypes": "import ctypes; ctypes.CDLL('dist/stage/linux-x86_64-cpu/lib/libtensor_core.so')",
    "loader": "import tensor_core_native; tensor_core_native.load()",
}


def start_up(work: Path) -> list[Row]:
    project = tensor_core(work)
    run(project, "xtask-dist", "release", "--variant", "cpu")
    run(project, "python3", "-m", "venv", "venv")
    index = (project / "dist/repo/simple").as_uri()
    run(project, "venv/bin/pip", "install", "--index-url", index, "tensor-core-native[cpu]")
    times = medians(300, {name: partial(timed, project, "venv/bin/python", "-c", it) for name, it in PROGRAMS.items()})
    added = times["loader"] - times["python"]
    return [
        Row(
            "A Python process that calls `load()`",
            seconds(times["loader"]),
            f"`ctypes.CDLL` by path: {seconds(times['ctypes'])}; Python alone: {seconds(times['python'])}",
            f"{times['loader'] / times['ctypes']:.2f} times `ctypes`; adds {seconds(added)}",
            "adds under 15 ms",
            added < 0.015,
        )
    ]
