"""Forecast where a shield is heading and how far its rings will float, and advise."""

from importlib import metadata

import lazy_loader

__version__ = metadata.version(__name__)

# The numerical libraries load on first use, so that `shieldcast --help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
