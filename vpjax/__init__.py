"""Voice anonymization in JAX: hides who is speaking and keeps what is said.

`__init__.pyi` lists the public names. Each is imported on first use, so that `vpjax --help` is quick and
`vpjax.models` imports without the audio packages.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
