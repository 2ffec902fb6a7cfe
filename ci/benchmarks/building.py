"""A release in which nothing has changed, and a build from nothing."""

import os
import shutil
from functools import partial
from pathlib import Path
from statistics import median

from measure import REPOSITORY, Row, clear, medians, no_slower, run, seconds, tensor_core, timed

VARIANTS = "cpu,mkl,gpu-cu92,gpu-cu100,gpu-cu101"
MORE_FILES = 50_000
# Stands in for Cargo once, and writes each variant's variables and flags down as a script of `cargo build`.
RECORDER = r"""#!/bin/bash
if [ "$1" = rustc ]; then
    flags=()
    # The loop builds the project itself, and not the variant's copy of it.
    copy=${PWD%%/target/package/*}/target/package
    cd "${PWD#"$copy"}"
    for word in "${@:2}"; do [ "$word" = --crate-type=cdylib ] && break; flags+=("${word/"$copy"/}"); done
    { (unset CARGO CARGO_MAKEFLAGS RUSTC_WRAPPER; export -p); printf 'cd %q\n' "$PWD"
        printf '%q ' cargo build "${flags[@]}"; } >"$SCRIPTS/$XTASK_DIST_VARIANT.sh"
    cd "$OLDPWD"
fi
exec cargo "$@"
"""


def rerun(work: Path) -> list[Row]:
    user = '[package]\nname = "user"\n[lib]\npath = "lib.rs"\n[dependencies]\nrure = "=0.2.5"\n[workspace]\n'
    (work / "Cargo.toml").write_text(user)
    run(work, "cargo", "vendor")
    (work / "Cargo.toml").unlink()
    ours, theirs = work / "ours", work / "theirs"
    for folder in (ours, theirs):
        shutil.copytree(work / "vendor/rure", folder)
        with (folder / "Cargo.toml").open("a") as manifest:
            manifest.write("\n[workspace]\n")
    shutil.copy(REPOSITORY / "matrix.lock", ours)
    run(ours, "xtask-dist", "init")
    large, tracked = work / "large", work / "tracked"
    for folder in (large, tracked):
        shutil.copytree(ours, folder)
        add_files(folder / "data")
    run(tracked, "git", "init")
    run(tracked, "git", "add", ".")
    committer = ("-c", "user.name=bench", "-c", "user.email=bench@example.org")
    run(tracked, "git", *committer, "-c", "gc.auto=0", "commit", "--message=sources")
    release = ("xtask-dist", "release", "--variant", "cpu")
    commands = {
        "release": partial(timed, ours, *release),
        "without git": partial(timed, large, *release),
        "in git": partial(timed, tracked, *release),
        "maturin": partial(timed, theirs, "maturin", "build", "--release"),
    }
    for command in commands.values():
        command()
    clear()
    times = medians(21, commands)
    what = "`release --variant cpu` of `rure`, nothing changed"
    rows = [no_slower(what, times["release"], "`maturin build --release`", times["maturin"])]
    for name in ("without git", "in git"):
        added = times[name] - times["release"]
        what = f"The same with {MORE_FILES:,} more files, {name}"
        beside = f"without them: {seconds(times['release'])}"
        rows.append(Row(what, seconds(times[name]), beside, f"adds {seconds(added)}", "adds under 1 s", added < 1))
    return rows


def add_files(folder: Path) -> None:
    """Writes small files, a hundred to a directory."""
    for number in range(MORE_FILES):
        path = folder / f"part-{number // 100}" / f"file-{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number}\n" * 100)


def cold(work: Path) -> list[Row]:
    project, recorder, scripts = tensor_core(work / "project"), work / "recorder", work / "scripts"
    build = ("xtask-dist", "build", "--variant", VARIANTS)
    scripts.mkdir(mode=0o700)
    recorder.write_text(RECORDER)
    recorder.chmod(0o755)
    run(project, *build, CARGO=recorder, SCRIPTS=scripts)

    processor: dict[str, list[float]] = {"build": [], "loop": []}

    def from_nothing(name: str, *words: str) -> float:
        clear(project / "tensor-core/target", project / "dist")
        before, wall, after = os.times(), timed(project, *words, SCRIPTS=scripts, VARIANTS=VARIANTS), os.times()
        used = after.children_user + after.children_system - before.children_user - before.children_system
        processor[name].append(used)
        return wall

    loop = ("bash", "-c", 'set -e; for variant in ${VARIANTS//,/ }; do bash -e "$SCRIPTS/$variant.sh"; done')
    times = medians(7, {"build": partial(from_nothing, "build", *build), "loop": partial(from_nothing, "loop", *loop)})
    ours, theirs = median(processor["build"]), median(processor["loop"])
    what = "Cold `build` of `cpu`, `mkl` and CUDA 9.2, 10.0 and 10.1"
    return [
        no_slower(what, times["build"], "a loop of `cargo build`", times["loop"]),
        Row("Its processor time", seconds(ours), f"the loop: {seconds(theirs)}", f"{ours / theirs:.2f} times"),
    ]
