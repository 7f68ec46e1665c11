"""The parts of `numba.core.caching` that do not depend on Numba's compiler.

Libraries derive from these to mend Numba's cache. hotloop's own is keyed by the code itself, is
safe between processes, and stores nothing through them.
"""

from __future__ import annotations

import os
import pickle
import tempfile
from pathlib import Path
from typing import Any

__all__ = ["IndexDataCacheFile", "NullCache"]


class NullCache:
    """The cache of a function whose caching is off, so it never finds anything."""

    cache_path = None

    def load_overload(self, *_key: Any) -> None:
        return None

    save_overload = enable = disable = flush = load_overload


class IndexDataCacheFile:
    """A mapping on disk: an index, and a pickle for each entry. Another stamp empties it."""

    def __init__(self, cache_path: str, filename_base: str, source_stamp: Any) -> None:
        self._cache_path, self._source_stamp = cache_path, source_stamp
        # Numba's files for the same function have other names, and another format.
        self._index_name = f"{filename_base}.hotloop"
        self._index_path = os.path.join(cache_path, self._index_name)

    def load(self, key: Any) -> Any:
        """Return what was saved under a key, or None."""
        name = self._load_index().get(key)
        return None if name is None else self._read(name)

    def save(self, key: Any, data: Any) -> None:
        index = self._load_index()
        self._write(index.setdefault(key, f"{self._index_name}.{len(index)}"), data)
        self._save_index(index)

    def flush(self) -> None:
        """Forget every entry."""
        self._save_index({})

    def _load_index(self) -> dict[Any, str]:
        stamp, index = self._read(self._index_name) or (None, {})
        return index if stamp == self._source_stamp else {}

    def _save_index(self, index: dict[Any, str]) -> None:
        self._write(self._index_name, (self._source_stamp, index))

    def _read(self, name: str) -> Any:
        try:
            return pickle.loads(Path(self._cache_path, name).read_bytes())
        except FileNotFoundError:
            return None

    def _write(self, name: str, value: Any) -> None:
        """A reader sees the old file or the new one, and never a part."""
        data = pickle.dumps(value)
        with tempfile.NamedTemporaryFile(dir=self._cache_path, delete=False) as draft:
            draft.write(data)
        os.replace(draft.name, Path(self._cache_path, name))
