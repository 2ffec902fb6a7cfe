"""Times whole commands, and sets up the projects that they run in."""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

REPOSITORY = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ["XTASK_DIST_CACHE"]).resolve()


class Row(NamedTuple):
    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    goal: str = ""
    met: bool | None = None


def run(folder: Path, *words: str | Path, **variables: str | Path) -> str:
    """Returns what the command printed. If it fails, so does the benchmark."""
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    ended = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    if ended.returncode != 0:
        sys.exit(f"error: `{' '.join(map(str, words))}` failed:\n{ended.stdout}{ended.stderr}")
    return ended.stdout


def timed(folder: Path, *words: str | Path, **variables: str | Path) -> float:
    start = time.perf_counter()
    run(folder, *words, **variables)
    return time.perf_counter() - start


def medians(rounds: int, commands: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """The commands take turns, so that a drift in the machine's load falls on all alike."""
    turns = [{name: command() for name, command in commands.items()} for _ in range(rounds)]
    for name in commands:
        times = sorted(turn[name] for turn in turns)
        print(f"{name}: {rounds} runs, from {seconds(times[0])} to {seconds(times[-1])}", file=sys.stderr)
    return {name: statistics.median(turn[name] for turn in turns) for name in commands}


def clear(*paths: Path) -> None:
    """Removes the folders, and waits for the disk, so that no command pays for an earlier one's writes."""
    for path in paths:
        if path.exists():
            shutil.rmtree(path)
    os.sync()


def disk_megabytes(*folders: Path) -> float:
    """A file with several hard links counts once."""
    total = run(REPOSITORY, "du", "--summarize", "--total", "--block-size=1", *folders).splitlines()[-1]
    return int(total.split()[0]) / 1e6


def seconds(value: float) -> str:
    return f"{value * 1000:.3g} ms" if value < 0.9995 else f"{value:.1f} s"


def no_slower(work: str, ours: float, peer: str, theirs: float) -> Row:
    ratio = f"{ours / theirs:.2f} of its time"
    return Row(work, seconds(ours), f"{peer}: {seconds(theirs)}", ratio, "no slower", ours <= theirs)


def tensor_core(folder: Path) -> Path:
    """A copy of the repository's own project."""
    shutil.copytree(REPOSITORY / "tensor-core", folder / "tensor-core", ignore=shutil.ignore_patterns("target"))
    for name in ("matrix.toml", "matrix.lock"):
        shutil.copy(REPOSITORY / name, folder)
    return folder
