from . import {{ module }} as _native
from .{{ module }} import *  # noqa: F403

__doc__ = _native.__doc__
if hasattr(_native, "__all__"):
    __all__ = _native.__all__
