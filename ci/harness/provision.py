"""Checks the prerequisites, plans how to meet a set of needs, and installs them. `ci/setup` runs this."""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from typing import NoReturn

from installers import BIN, REPOSITORY, TOOLS, Installer
from needs import NEEDS, PREREQUISITES, is_met


def fail(message: str, help: str) -> NoReturn:
    print(f"error: {message}\nhelp: {help}", file=sys.stderr)
    sys.exit(2)


def bullets(lines: Iterable[str]) -> str:
    return "".join(f"\n  {line}" for line in lines)


def rust_problem() -> str | None:
    """Says so if rustc is older than Cargo.toml allows."""
    wanted = re.findall(r'rust-version = "(\d+)\.(\d+)', (REPOSITORY / "Cargo.toml").read_text())[0]
    banner = subprocess.run(["rustc", "--version"], capture_output=True, text=True).stdout
    found = re.match(r"rustc (\d+)\.(\d+)", banner)
    if found and [int(part) for part in found.groups()] >= [int(part) for part in wanted]:
        return None
    return f"Rust {'.'.join(wanted)} or later (found: {banner.strip() or 'no toolchain'})"


def missing_prerequisites() -> list[str]:
    missing = []
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        missing.append("Linux on x86-64")
    for what, programs in PREREQUISITES.items():
        absent = [program for program in programs if not shutil.which(program)]
        if absent:
            missing.append(f"{what}: {', '.join(absent)}")
    if shutil.which("rustc") and (problem := rust_problem()):
        missing.append(problem)
    return missing


def use_installed_tools() -> None:
    """Lets the probes and the tests find what is installed in `.tools/`."""
    os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
    os.environ.setdefault("XTASK_DIST_CACHE", str(TOOLS / "cache"))
    # With this, a release of the repository does not take these gigabytes for sources.
    TOOLS.mkdir(exist_ok=True)
    (TOOLS / "CACHEDIR.TAG").write_text("Signature: 8a477f597d28d172789f06886806bc55\n")


class Plan:
    """How a set of needs is to be met on this machine. Making one only probes, and installs nothing."""

    def __init__(self, names: Iterable[str]) -> None:
        # The needs that are still to be installed.
        self.steps: dict[str, Installer] = {}
        # The needs that cannot be met, each with the reason.
        self.unmet: dict[str, str] = {}
        # The needs whose installation failed. They are also unmet.
        self.failed: list[str] = []
        self._seen: set[str] = set()
        for name in names:
            self._add(name)

    def _add(self, name: str) -> None:
        if name in self._seen:
            return
        self._seen.add(name)
        need = NEEDS[name]
        if obstacle := self._add_required(need.requires):
            self.unmet[name] = obstacle
            return
        if is_met(name):
            return
        obstacles = []
        for installer in need.installers:
            obstacle = installer.obstacle() or self._add_required(installer.requires)
            if obstacle is None:
                self.steps[name] = installer
                return
            obstacles.append(obstacle)
        self.unmet[name] = ", and ".join(obstacles) or need.advice

    def _add_required(self, names: Iterable[str]) -> str | None:
        """Adds what another need requires, and gives the reason if one of them cannot be met."""
        for name in names:
            self._add(name)
            if name in self.unmet:
                return f"it requires {name}: {self.unmet[name]}"
        return None

    def _requirements(self, name: str) -> list[str]:
        installer = self.steps.get(name)
        return [*NEEDS[name].requires, *(installer.requires if installer else ())]

    def lack(self, name: str) -> str | None:
        """Why the need is not met, or None if it is or will be."""
        if name in self.unmet:
            return self.unmet[name]
        for required in self._requirements(name):
            if reason := self.lack(required):
                return f"it requires {required}: {reason}"
        return None

    def install(self, names: Iterable[str]) -> None:
        """Installs these needs, each after what it requires. One that fails is reported, and the others go on."""
        for name in names:
            self.install(self._requirements(name))
            if name in self.steps and not self.lack(name):
                self._install_one(name, self.steps.pop(name))

    def _install_one(self, name: str, installer: Installer) -> None:
        print(f"Installing {name} ({installer})", file=sys.stderr, flush=True)
        try:
            installer.install(TOOLS / name)
        except (OSError, subprocess.CalledProcessError) as error:
            print(f"error: cannot install {name}: {error}", file=sys.stderr, flush=True)
            self.unmet[name] = "its installation failed"
            self.failed.append(name)
            return
        if not is_met(name):
            self.unmet[name] = NEEDS[name].advice


def lacking(plan: Plan, names: Iterable[str]) -> list[str]:
    """A line for each of these needs that the plan does not meet."""
    return [f"{name}: {plan.lack(name)}" for name in names if plan.lack(name)]


def main(names: list[str]) -> None:
    for name in names:
        if name not in NEEDS:
            fail(f"`{name}` is not a known need", f"name any of {', '.join(sorted(NEEDS))}")
    use_installed_tools()
    plan = Plan(names)
    missing = missing_prerequisites() + lacking(plan, names)
    if not missing:
        plan.install(names)
        missing = lacking(plan, names)
    if missing:
        fail(f"this machine lacks:{bullets(missing)}", "install these, and run the command again")


if __name__ == "__main__":
    main(sys.argv[1:])
