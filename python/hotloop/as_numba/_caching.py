"""`numba.core.caching`, which libraries subclass or patch to mend Numba's cache.

hotloop's cache is keyed by the code itself and is safe between processes, so it needs none of that
and consults none of these classes. Each one is a cache that holds nothing.
"""

from __future__ import annotations

from typing import Any

__all__ = ["Cache", "FunctionCache", "IndexDataCacheFile", "NullCache"]


class NullCache:
    cache_path = None

    def __init__(self, *_args: Any, **_kwargs: Any) -> None:
        pass

    def load_overload(self, *_key: Any) -> None:
        """Find nothing, since nothing is saved."""

    save_overload = enable = disable = flush = load_overload


class Cache(NullCache):
    pass


class FunctionCache(Cache):
    pass


class IndexDataCacheFile(NullCache):
    load = save = NullCache.load_overload

    def _load_index(self) -> dict[Any, Any]:
        return {}
