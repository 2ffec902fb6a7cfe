"""Chooses the best installed variant of the native library that this machine can run, and loads it."""

from __future__ import annotations

import _thread
import ctypes
import os

from . import _choice
from ._release import VERSION

__all__ = ["LoadError", "available", "include_dir", "library_path", "load", "variant"]
__version__ = VERSION

LoadError = _choice.LoadError

_lock = _thread.allocate_lock()
_chosen: _choice.Choice | None = None
_loaded: ctypes.CDLL | None = None


def _choose(name: str | None) -> _choice.Choice:
    global _chosen
    if _loaded is not None and _chosen is not None:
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


def load(variant: str | None = None) -> ctypes.CDLL:
    """Loads the library, once. A variant that is named is loaded whatever GPUs there are, or not at all."""
    global _chosen, _loaded
    with _lock:
        choice = _choose(variant)
        if _loaded is None:
            try:
                _loaded = ctypes.CDLL(choice.path)
            except OSError as error:
                raise LoadError(f"cannot load the variant {choice.name}: {error}") from None
            _chosen = choice
        return _loaded


def variant() -> str:
    """The name of the variant that is loaded, or that `load()` would load."""
    with _lock:
        return _choose(None).name


def library_path(variant: str | None = None) -> str:
    """The file that `load` loads. The SDK libraries that it needs are loaded, so that any FFI can open it."""
    with _lock:
        return _choose(variant).path


def available() -> list[str]:
    """The installed variants, the most preferred first, whether or not this machine can run them."""
    return list(_choice.installed())


def include_dir() -> str:
    """The directory that contains the C headers."""
    return os.path.join(_choice.any_folder(), "include")
