"""Builds the shim through which a module reaches C headers.

The front end writes the C (``crates/cython/src/headers``). This package runs the compiler on it,
reads its messages, and caches its results. It is imported only when a module needs a header.
"""
