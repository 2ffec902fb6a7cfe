"""PyInstaller runs this file if an application imports {{ loader }}."""

from {{ loader }} import _freeze

hiddenimports = _freeze.modules()
datas = _freeze.files()
