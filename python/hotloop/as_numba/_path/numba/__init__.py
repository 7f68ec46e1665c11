"""What `import numba` finds under `hotloop run`. It puts hotloop's alias in its own place.

A child process may be another installation's Python, which has no hotloop. That one gets its own
Numba, as it would without this folder on its path.
"""

import importlib
import os
import sys


def __getattr__(name: str) -> object:
    """Serve a thread that found this module in `sys.modules` just before the next statement."""
    if name.startswith("__") and name != "__version__":
        raise AttributeError(name)
    return getattr(importlib.import_module("numba"), name)


# Other threads that import `numba` or a module below it then wait for this one.
del sys.modules["numba"]
try:
    from hotloop.as_numba import install
except ModuleNotFoundError as error:
    if error.name not in ("hotloop", "hotloop.as_numba"):
        raise
    folder = os.path.dirname(os.path.dirname(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != folder]
else:
    install()

# The statement that is importing this file gives whatever is in `sys.modules` when it ends.
importlib.import_module("numba")
