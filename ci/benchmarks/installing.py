"""Getting the tool: by compiling it, and from its own wheel."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import REPOSITORY, Row, clear, medians, run, seconds, timed

RELEASED = "2d05e7f"


def processor_time_of_install(sources: Path, work: Path) -> float:
    """The crates are downloaded beforehand, and nothing is compiled."""
    run(sources, "cargo", "fetch", "--locked")
    work.mkdir()
    install = ("cargo", "install", "--locked", "--path=.", f"--root={work}", f"--target-dir={work}/target")
    run(sources, "time", "--format=%U %S", f"--output={work}/time", *install)
    return sum(float(part) for part in (work / "time").read_text().split())


def compiled(work: Path) -> list[Row]:
    (work / "released").mkdir()
    run(REPOSITORY, "git", "archive", RELEASED, "--output", work / "released.tar")
    run(work / "released", "tar", "xf", work / "released.tar")
    # Each takes minutes, in which the machine's speed drifts, so they run at the same time.
    with ThreadPoolExecutor() as pool:
        sources = (REPOSITORY, work / "released")
        ours, theirs = pool.map(processor_time_of_install, sources, (work / "ours", work / "theirs"))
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
