"""Imports a module. With a second argument, it is no failure if another distribution is missing."""

import importlib
import sys

name = sys.argv[1]
try:
    importlib.import_module(name)
except ModuleNotFoundError as error:
    if len(sys.argv) == 2 or (error.name or name).split(".")[0] == name.split(".")[0]:
        raise
    print(f"not checked: {error}")
