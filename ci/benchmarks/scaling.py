"""How the cost grows with the exports, the headers, the variants and the releases, each beside a tenth of them."""

import json
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from measure import REPOSITORY, Row, clear, medians, run, seconds, timed

BUILD_SCRIPT = """$CC $CFLAGS -c demo.c -o "$XTASK_DIST_WORK/demo.o"
ar rcD "$XTASK_DIST_OUT/lib/libdemo.a" "$XTASK_DIST_WORK/demo.o"
"""
CORE = """[core]
command = ["sh", "-e", "build.sh"]
test-command = ["true"]
name = "demo"
version = "1.0.0"
license = "MIT"
headers = ["include/**/*.h"]
"""


def c_project(folder: Path, functions: int, headers: int, more_matrix: str = "") -> Path:
    """The functions are shared out among the headers, of which a directory has a hundred."""
    for header in range(headers):
        path = folder / f"include/part{header // 100}/header{header}.h"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"int demo_{number}(void);\n" for number in range(header, functions, headers)))
    (folder / "demo.c").write_text("".join(f"int demo_{it}(void) {{ return {it}; }}\n" for it in range(functions)))
    (folder / "build.sh").write_text(BUILD_SCRIPT)
    (folder / "matrix.toml").write_text(CORE + more_matrix)
    shutil.copy(REPOSITORY / "matrix.lock", folder)
    return folder


def cold_release(project: Path) -> float:
    clear(project / "dist")
    return timed(project, "xtask-dist", "release")


def with_exports(folder: Path, count: int) -> Callable[[], float]:
    project = c_project(folder, count, 1, f"exports = {json.dumps([f'demo_{it}' for it in range(count)])}\n")
    run(project, "xtask-dist", "abi", "update")
    return partial(cold_release, project)


def with_headers(folder: Path, count: int) -> Callable[[], float]:
    project = c_project(folder, count, count)
    run(project, "xtask-dist", "abi", "update")
    return partial(cold_release, project)


def with_variants(folder: Path, count: int) -> Callable[[], float]:
    names = [f"f{number}" for number in range(count)]
    tables = "".join(f'[variants.flavour.{name}]\nenv.CFLAGS = "-D{name}"\n' for name in names)
    project = c_project(folder, 10, 1, f"[matrix]\nflavour = {names}\n{tables}")
    run(project, "xtask-dist", "abi", "update", "--variant", f"cpu-{names[0]}")
    return partial(cold_release, project)


def with_releases(folder: Path, count: int) -> Callable[[], float]:
    """Each timed run publishes one more release to a directory, and asks for its status."""
    project = c_project(folder, 10, 1)
    versions = iter(f"1.0.{patch}" for patch in range(count * 2))
    for _ in range(count):
        run(project, "xtask-dist", "release", "--set-version", next(versions))

    def publish_another() -> float:
        run(project, "xtask-dist", "package", "--set-version", next(versions))
        return timed(project, "xtask-dist", "publish") + timed(project, "xtask-dist", "status")

    return publish_another


def row(work: Path, what: str, count: int, prepare: Callable[[Path, int], Callable[[], float]]) -> Row:
    commands = {f"{size:,}": prepare(work / f"{prepare.__name__}-{size}", size) for size in (count // 10, count)}
    few, many = medians(3, commands).values()
    beside = f"of {count // 10:,}: {seconds(few)}"
    ratio = many / few
    return Row(what.format(f"{count:,}"), seconds(many), beside, f"{ratio:.1f} times", "at most 12 times", ratio <= 12)


def inputs(work: Path) -> list[Row]:
    return [
        row(work, "Cold `release` of {} listed exports", 20_000, with_exports),
        row(work, "Cold `release` of {} headers", 5_000, with_headers),
        row(work, "Cold `release` of {} variants", 200, with_variants),
    ]


def releases(work: Path) -> list[Row]:
    return [row(work, "`publish` and `status` at a destination with {} releases", 500, with_releases)]
