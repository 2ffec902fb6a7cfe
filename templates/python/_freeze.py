"""Tells PyInstaller what a frozen application needs: the installed variants, and the vendor's wheels that they use."""

from __future__ import annotations

import os
import sys

from . import _choice


def hook_dirs() -> list[str]:
    return [os.path.join(os.path.dirname(__file__), "_hooks")]


def modules() -> list[str]:
    return [package.__name__ for package in _choice.installed().values()]


def files() -> list[tuple[str, str]]:
    """Each file or directory to copy, with the directory that it has in the application."""
    found = []
    for package in _choice.installed().values():
        root = os.path.dirname(str(package.__file__))
        for name in ("lib", "bin", "libexec", "share", "etc"):
            found.append((os.path.join(root, name), os.path.join(package.__name__, name)))
        for below in package.WHEEL_DIRS:
            for name, _ in package.RUNTIME:
                found += [(os.path.join(site, below, name), below) for site in sys.path]
    return [(path, folder) for path, folder in found if os.path.exists(path)]
