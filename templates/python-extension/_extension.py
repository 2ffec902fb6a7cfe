"""Imports the extension module of the best installed variant."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys

from . import LoadError, _choose_library, _hold, _lock


def replace(name: str) -> None:
    """Makes the extension the module `name`, in place of the one that is being imported."""
    try:
        with _lock:
            choice = _choose_library(None)
            _hold(choice)
    except LoadError as error:
        raise ImportError(str(error), name=name) from None
    loader = importlib.machinery.ExtensionFileLoader(name, choice.path)
    spec = importlib.machinery.ModuleSpec(name, loader, origin=choice.path)
    spec.has_location = True
    module = importlib.util.module_from_spec(spec)
    sys.modules[name] = module
    loader.exec_module(module)
