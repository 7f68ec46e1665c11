"""Makes `import numba` give hotloop, so that libraries written for Numba run unchanged.

| Module | Job |
|---|---|
| `_table` | Says which of hotloop's objects each of Numba's names means. |
| `_importer` | Makes the modules of that table when they are imported. |
| `_launch` | Starts Python with the folder `_path` first on its path, as `hotloop run` does. |
| `_path/` | Has a `sitecustomize` that hooks the import, and metadata. Children inherit it. |
| The others | Have what hotloop needs only under Numba's name. |
"""

import os
import sys

from hotloop.as_numba import _importer, _launch

__all__ = ["install"]


def install() -> None:
    """Make `import numba` give hotloop, in this process and in those that it starts later.

    It raises `RuntimeError` if Numba itself has been imported. A second call changes nothing.
    """
    imported = sys.modules.get("numba")
    if imported is not None and not isinstance(imported, _importer.Alias):
        raise RuntimeError(
            "Numba is imported already, so hotloop cannot take its place; call install() before "
            "any library that uses Numba is imported, or start the program with `hotloop run`"
        )
    if _importer.Importer not in sys.meta_path:
        sys.meta_path.insert(0, _importer.Importer)
    # `importlib.metadata` finds Numba's version there.
    if _launch.FOLDER not in sys.path:
        sys.path.insert(0, _launch.FOLDER)
    os.environ["PYTHONPATH"] = _launch.python_path()
