"""Prints what the Python loader's rule gives each host of the file."""

import sys

from demo_native import _host, _release, _rule

for line in open(sys.argv[1], encoding="utf-8"):
    if line.startswith("linux"):
        platform, glibc, cpu, driver, gpus, visible = line.split()[:6]
        cards = [
            (None if gpu == "unknown" else int(gpu.replace(".", "")), "") for gpu in gpus.split(",") if gpu != "none"
        ]
        seen = _host.visible(cards, {"*": None, "-": ""}.get(visible, visible))
        host = _rule.Host(
            platform, None if glibc == "musl" else glibc, [cpu], None if driver == "none" else driver, seen
        )
        fitting, rejected = _rule.choose(_release.VARIANTS, host)
        print("|".join([row.name for row in fitting] + [f"{name} {reason}" for name, reason in rejected]))
