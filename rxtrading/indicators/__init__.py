"""The built-in indicators, and the tools to write your own. They use no Rx.

The public names are those of `__init__.pyi`, each loaded when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
