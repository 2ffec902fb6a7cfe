"""Stands for the extension module. Importing it gives that of the best installed variant."""

from {{ loader }} import _extension

_extension.replace(__name__)
