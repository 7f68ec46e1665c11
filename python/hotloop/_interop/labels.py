"""Reductions of labelled arrays, whose other labels `__array_ufunc__` has no way to keep."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from hotloop._kernel import Arguments, Kernel, Keywords


def is_pandas(value: Any) -> bool:
    return any(base.__module__.partition(".")[0] == "pandas" for base in type(value).__mro__)


def _class(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, ())


def reduce(kernel: Kernel, inputs: Arguments, kwargs: Keywords) -> Any:
    """Run a reduction kernel on xarray's or pandas' arrays, or return NotImplemented."""
    if any(isinstance(x, _class("xarray", "DataArray")) for x in inputs):
        return _reduce_xarray(kernel, inputs, kwargs)
    if any(isinstance(x, _class("pandas", name)) for x in inputs for name in _PANDAS):
        return _reduce_pandas(kernel, inputs, kwargs)
    return NotImplemented


_PANDAS = "DataFrame", "Series"


def _reduce_xarray(kernel: Kernel, inputs: Arguments, kwargs: Keywords) -> Any:
    xarray = sys.modules["xarray"]
    labelled = {at: x for at, x in enumerate(inputs) if isinstance(x, xarray.DataArray)}
    aligned = xarray.align(*labelled.values(), join=xarray.get_options()["arithmetic_join"])
    whole = dict(zip(labelled, xarray.broadcast(*aligned), strict=True))
    result = kernel(
        *(whole[at].data if at in whole else x for at, x in enumerate(inputs)), **kwargs
    )
    first, axis = next(iter(whole.values())), kwargs.get("axis")
    axes = range(first.ndim) if axis is None else normalize_axis_tuple(axis, first.ndim)
    gone = {first.dims[number] for number in axes}
    dims = [name for name in first.dims if kwargs.get("keepdims") or name not in gone]
    coords = {name: own for name, own in first.coords.items() if gone.isdisjoint(own.dims)}
    return xarray.DataArray(result, coords, dims, first.name, first.attrs)


def _reduce_pandas(kernel: Kernel, inputs: Arguments, kwargs: Keywords) -> Any:
    pandas = sys.modules["pandas"]
    first, *others = (x for x in inputs if isinstance(x, pandas.DataFrame | pandas.Series))
    for other in others:
        if other.ndim != first.ndim or not all(map(pandas.Index.equals, first.axes, other.axes)):
            raise ValueError(
                f"{kernel.name}: its arguments have different labels; align them first"
            )
    result = kernel(*(np.asarray(x) if is_pandas(x) else x for x in inputs), **kwargs)
    axis = kwargs.get("axis")
    axes = () if axis is None else normalize_axis_tuple(axis, first.ndim + max(result.ndim - 1, 0))
    if (first.ndim, result.ndim, len(axes)) != (2, 1, 1) or "out" in kwargs:
        return result
    return pandas.Series(result, first.axes[1 - axes[0]], copy=False)
