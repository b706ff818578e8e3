"""Robust kernel regression with the p-Huber loss, in JAX.

The public names are listed in ``__init__.pyi`` and imported on first use, so that
``phuber --help`` need not wait for JAX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
