"""Cold builds and tests of a crate with the usual dependencies, beside a loop of Cargo in one target directory."""

import shutil
from functools import partial
from pathlib import Path

from measure import REPOSITORY, Row, clear, disk_megabytes, medians, run, seconds, timed

# The features of each variant, as the matrix turns them on.
FEATURES = {"cpu": "", "mkl": "mkl", "gpu-cu92": "cuda,cudnn", "gpu-cu100": "cuda,cudnn", "gpu-cu101": "cuda,cudnn"}
# The values of a further axis, which multiplies the five variants.
FLAVOURS = "abcd"


def project_in(folder: Path) -> Path:
    shutil.copytree(Path(__file__).with_name("dependent"), folder)
    (folder / "Cargo.toml.in").rename(folder / "Cargo.toml")
    shutil.copy(REPOSITORY / "matrix.lock", folder)
    run(folder, "cargo", "fetch")
    run(folder, "xtask-dist", "sdk", "fetch")
    return folder


def from_nothing(project: Path, *words: str) -> float:
    clear(project / "target", project / "dist")
    return timed(project, *words)


def loop(project: Path, subcommand: str) -> float:
    """The crate declares a cdylib and a staticlib, and its build script tells Cargo of the variable."""
    lines = [
        f"XTASK_DIST_VARIANT={variant} cargo {subcommand} --release --features '{features}'"
        for variant, features in FEATURES.items()
    ]
    return from_nothing(project, "sh", "-ec", "\n".join(lines))


def beside_loop(what: str, ours: float, peer: str, theirs: float) -> Row:
    beside = f"a loop of `{peer}`: {seconds(theirs)}"
    return Row(what, seconds(ours), beside, f"{ours / theirs:.2f} of its time", "at most 1.5", ours <= 1.5 * theirs)


def build(work: Path) -> list[Row]:
    five = project_in(work / "five")
    twenty = project_in(work / "twenty")
    peer = project_in(work / "peer")
    with (twenty / "matrix.toml").open("a") as matrix:
        matrix.write(f"flavour = {list(FLAVOURS)}\n")
        matrix.writelines(f'[variants.flavour.{name}]\nenv.FLAVOUR = "{name}"\n' for name in FLAVOURS)
    commands = {
        "five": partial(from_nothing, five, "xtask-dist", "build"),
        "loop": partial(loop, peer, "build"),
        "twenty": partial(from_nothing, twenty, "xtask-dist", "build"),
    }
    times = medians(3, commands)
    ours = disk_megabytes(five / "target", five / "dist")
    theirs = disk_megabytes(peer / "target")
    further = len(FEATURES) * (len(FLAVOURS) - 1)
    added_time = (times["twenty"] - times["five"]) / further
    added_disk = (disk_megabytes(twenty / "target", twenty / "dist") - ours) / further
    what = "Cold `build` of five variants of a crate with `serde`, `serde_json`, `rayon` and `half`"
    ratio = f"{ours / theirs:.2f} times"
    return [
        beside_loop(what, times["five"], "cargo build --release", times["loop"]),
        Row("Its disk", f"{ours:.0f} MB", f"the loop: {theirs:.0f} MB", ratio, "at most twice", ours <= 2 * theirs),
        Row(
            "The same with 20 variants",
            seconds(times["twenty"]),
            f"the five: {seconds(times['five'])}",
            f"each adds {seconds(added_time)} and {added_disk:.0f} MB",
        ),
    ]


def test(work: Path) -> list[Row]:
    project = project_in(work / "project")
    commands = {"test": partial(from_nothing, project, "xtask-dist", "test"), "loop": partial(loop, project, "test")}
    times = medians(3, commands)
    return [beside_loop("Cold `test` of the five", times["test"], "cargo test --release", times["loop"])]
