"""Cython modules in ``setup.py``."""

from hotloop._cython.packaging import cythonize

__all__ = ["cythonize"]
