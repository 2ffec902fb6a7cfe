"""Runs the benchmarks and prints their table. A missed goal is reported, and is no failure."""

import os
import shutil
import sys
from pathlib import Path

import building
import fetching
import installing
import listing
import loading
import packing
import scaling
import sharing

PARTS = {
    "package": packing.speed,
    "memory": packing.memory,
    "rerun": building.rerun,
    "build": building.cold,
    "share-build": sharing.build,
    "share-test": sharing.test,
    "fetch": fetching.cold,
    "list": listing.scale,
    "inputs": scaling.inputs,
    "releases": scaling.releases,
    "loader": loading.start_up,
    "install": installing.compiled,
    "wheel": installing.from_wheel,
}


def main(work: Path, names: list[str]) -> None:
    for name in names:
        if name not in PARTS:
            sys.exit(f"error: there is no benchmark `{name}`\nhelp: name any of {', '.join(PARTS)}")
    # Each project is to have a target folder of its own.
    os.environ.pop("CARGO_TARGET_DIR", None)
    print("| work | ours | beside | ratio | goal | met |\n|---|---|---|---|---|---|", flush=True)
    for name in names or PARTS:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        for row in PARTS[name](work):
            met = {True: "yes", False: "NO", None: ""}[row.met]
            print(f"| {row.work} | {row.ours} | {row.beside} | {row.ratio} | {row.goal} | {met} |", flush=True)
    shutil.rmtree(work)


main(Path(sys.argv[1]), sys.argv[2:])
