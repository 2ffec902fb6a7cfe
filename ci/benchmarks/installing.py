"""Getting the tool: by compiling it, and from its own wheel."""

import os
import sys
from functools import partial
from pathlib import Path

from measure import REPOSITORY, Row, clear, medians, run, seconds, timed

RELEASED = "2d05e7f"


def processor_time_of_install(sources: Path, work: Path) -> float:
    """The crates are downloaded beforehand, and nothing is compiled."""
    run(sources, "cargo", "fetch", "--locked")
    clear(work / "target", work / "root")
    before = os.times()
    run(sources, "cargo", "install", "--locked", "--path=.", "--root", work / "root", "--target-dir", work / "target")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def compiled(work: Path) -> list[Row]:
    (work / "released").mkdir()
    run(REPOSITORY, "git", "archive", RELEASED, "--output", work / "released.tar")
    run(work / "released", "tar", "xf", work / "released.tar")
    commands = {
        "install": partial(processor_time_of_install, REPOSITORY, work),
        RELEASED: partial(processor_time_of_install, work / "released", work),
    }
    ours, theirs = medians(1, commands).values()
    what = "`cargo install` of the tool, in processor time"
    beside = f"commit `{RELEASED}`: {seconds(theirs)}"
    return [Row(what, seconds(ours), beside, f"{ours / theirs:.2f} of its time", "at most 0.7", ours <= 0.7 * theirs)]


def from_wheel(work: Path) -> list[Row]:
    run(REPOSITORY, "xtask-dist", "release", "--matrix", "ship/matrix.toml", "--out", work / "dist")
    index = (work / "dist/repo/simple").as_uri()
    script = f'"$0" -m venv venv; venv/bin/pip install --no-cache-dir --index-url {index} xtask-dist'

    def install() -> float:
        clear(work / "venv")
        return timed(work, "sh", "-ec", f"{script}; venv/bin/xtask-dist --version", sys.executable)

    time = medians(5, {"wheel": install})["wheel"]
    return [Row("From nothing to `xtask-dist --version`, by a wheel", seconds(time), goal="under 10 s", met=time < 10)]
