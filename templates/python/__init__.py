"""Chooses the best installed variant of the native library that this machine can run, and loads it."""

from __future__ import annotations

import _thread
import ctypes
import os

from . import _choice
from ._release import NAME, VERSION

__all__ = ["LoadError", "available", "data_dir", "include_dir", "library_path", "load", "program_path", "variant"]
__version__ = VERSION

LoadError = _choice.LoadError

_lock = _thread.RLock()
_chosen: _choice.Choice | None = None
# Whether any library of the chosen variant is in the process.
_is_held = False
_loaded: ctypes.CDLL | None = None

# A fork waits for a load in another thread, which the child could neither finish nor repeat.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


def _choose(name: str | None) -> _choice.Choice:
    global _chosen
    if _is_held and _chosen is not None:
        if name not in (None, _chosen.name) and _chosen.name != _choice.CUSTOM:
            raise LoadError(
                f"cannot load the variant {name}: {_chosen.name} is loaded, and a process can hold only one"
            )
        return _chosen
    if name is not None:
        return _choice.choose(name)
    if _chosen is None:
        _chosen = _choice.choose(None)
    return _chosen


def _hold(choice: _choice.Choice) -> None:
    global _chosen, _is_held
    _chosen, _is_held = choice, True


def _choose_library(name: str | None) -> _choice.Choice:
    """Chooses a variant, and loads the other libraries of its own that its library needs."""
    choice = _choose(name)
    if not choice.path:
        raise LoadError(f"{NAME} has programs, and no library to load\nhelp: program_path() finds them")
    if choice.siblings and not _is_held:
        _choice.load_siblings(choice)
        _hold(choice)
    return choice


def load(variant: str | None = None) -> ctypes.CDLL:
    """Loads the library, once. A variant that is named is loaded whatever GPUs there are, or not at all."""
    global _loaded
    with _lock:
        choice = _choose_library(variant)
        if _loaded is None:
            try:
                _loaded = ctypes.CDLL(choice.path)
            except OSError as error:
                raise LoadError(f"cannot load the variant {choice.name}: {error}") from None
            _hold(choice)
        return _loaded


def variant() -> str:
    """The name of the variant that is loaded, or that `load()` would load."""
    with _lock:
        return _choose(None).name


def library_path(variant: str | None = None) -> str:
    """The file that `load` loads. The libraries that it needs are loaded, so that any FFI can open it."""
    with _lock:
        return _choose_library(variant).path


def program_path(name: str) -> str:
    """The file of a program of the chosen variant."""
    with _lock:
        return _choose(None).program(name)


def data_dir() -> str:
    """The chosen variant's `share` directory, which has its data files."""
    with _lock:
        return os.path.join(_choose(None).root, "share")


def available() -> list[str]:
    """The installed variants, the most preferred first, whether or not this machine can run them."""
    return list(_choice.installed())


def include_dir() -> str:
    """The directory that contains the C headers."""
    return os.path.join(_choice.any_folder(), "include")
