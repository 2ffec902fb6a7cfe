"""Prints the variant that loads here, why, or the flags with which to build an add-on."""

from __future__ import annotations

import argparse
import os
import shlex
import sys

from . import LoadError, _choice, _host, _rule, include_dir, library_path, load, variant
from ._release import DROPPED, NAME, VARIANTS, VERSION


def explain() -> None:
    host, packages = _host.detect(with_gpus=True), _choice.installed()
    gpus = ", ".join(_rule.capability(gpu) if gpu else "unknown" for gpu in host.gpus)
    print(
        f"{NAME} {VERSION} on {host.platform}, glibc {host.glibc or 'none'}, driver {host.driver or 'none'}, GPUs: {gpus or 'none'}"
    )
    fitting, rejected = _rule.choose(VARIANTS, host)
    for name, reason in (
        [(row.name, "fits") for row in fitting] + rejected + _rule.only_dropped(VARIANTS, DROPPED, host)
    ):
        if name in packages and reason == "fits":
            try:
                _choice.prepare(packages[name])
            except _rule.Unfit as unfit:
                reason = str(unfit)
        print(f"  {name} ({'installed' if name in packages else 'not installed'}) {reason}")


def link_flags() -> list[str]:
    folder = os.path.join(_choice.any_folder(), "lib")
    library = next(package.LIBRARY for package in _choice.installed().values() if package.VERSION == VERSION)
    return [f"-L{folder}", f"-l:{library}", f"-Wl,-rpath,{folder}", "-Wl,--allow-shlib-undefined"]


def main() -> int:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("--explain", action="store_true", help="show whether each variant fits this machine")
    parser.add_argument("--cflags", action="store_true", help="print the compiler's flags")
    parser.add_argument("--libs", action="store_true", help="print the linker's flags")
    arguments = parser.parse_args()
    try:
        if arguments.cflags or arguments.libs:
            print(
                shlex.join(
                    ([f"-I{include_dir()}"] if arguments.cflags else []) + (link_flags() if arguments.libs else [])
                )
            )
        elif arguments.explain:
            explain()
            load()
            print(f"Loaded {variant()}: {library_path()}")
        else:
            load()
            print(variant())
    except LoadError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
