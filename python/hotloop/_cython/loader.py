"""What the ``NAME.py`` of an earlier build imports. Those files outlive it, so `load` must stay."""

from hotloop._hotloop import cython_load as load

__all__ = ["load"]
