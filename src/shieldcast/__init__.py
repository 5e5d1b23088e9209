"""Forecast where a shield is heading and how far its rings will float, and advise."""

import lazy_loader

# The numerical libraries load on first use, so that `shieldcast --help` answers at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
