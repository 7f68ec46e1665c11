"""What Python runs first under `hotloop run`. It hooks `import numba`, and imports no hotloop yet.

A hook is asked before `sys.path`, so Numba stays hidden from a program that puts `site-packages`
first, as pytest does. This module then gives way to the `sitecustomize` that it hides.
"""

import os
import sys
from importlib.machinery import ModuleSpec

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_HOTLOOP = os.path.dirname(os.path.dirname(_FOLDER))


class _FirstImport:
    """Calls `install` when `numba` is first imported."""

    @classmethod
    def find_spec(cls, name: str, _path: object = None, _target: object = None) -> object:
        if name != "numba":
            return None
        from importlib.util import find_spec

        # A child process may be the Python of another installation, which keeps its own Numba.
        folders = getattr(find_spec("hotloop"), "submodule_search_locations", None) or ()
        if os.path.realpath(_HOTLOOP) not in map(os.path.realpath, folders):
            return None
        return ModuleSpec(name, cls, is_package=True)  # type: ignore[arg-type]

    @staticmethod
    def create_module(spec: ModuleSpec) -> object:
        from hotloop.as_numba import _importer, install

        install()
        vars(spec).update(vars(_importer.Importer.find_spec(spec.name)))
        return _importer.Importer.create_module(spec)

    @staticmethod
    def exec_module(_module: object) -> None:
        """The loader in the updated spec does this."""


def _run_hidden_module() -> None:
    own = sys.modules.pop(__name__)
    position = sys.path.index(_FOLDER) if _FOLDER in sys.path else 0
    sys.path[:] = [entry for entry in sys.path if entry != _FOLDER]
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)
        sys.path.insert(position, _FOLDER)


sys.meta_path.insert(0, _FirstImport)  # type: ignore[arg-type]
_run_hidden_module()
