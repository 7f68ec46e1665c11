"""SciPy's compressed sparse matrices and arrays, as a struct of their arrays and their shape."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from hotloop._functions import types
from hotloop._functions.classes import members
from hotloop._functions.classes.members import ATTRIBUTE, METHOD
from hotloop._hotloop import CompileError, Typed, typeof
from hotloop._prelude import sparse

_FIELDS = "data", "indices", "indptr", "shape"
_ATTRIBUTES = {name: getattr(sparse, name) for name in (*_FIELDS, "nnz", "dtype", "ndim")}
_PRODUCTS = {"csr": sparse.by_rows, "csc": sparse.by_columns}


class _SparseType(types.Struct):
    _kind = types.StructKind.INLINE

    def __init__(self, cls: type, format: str, fields: tuple[types.Type, ...]) -> None:
        self._python_class, self._title = cls, cls.__name__
        self._format, self._fields = format, fields
        super().__init__(f"{cls.__name__}({', '.join(map(str, fields[:2]))})")

    @property
    def key(self) -> Any:
        return self._python_class, self._fields

    def _field_types(self) -> Mapping[str, types.Type]:
        return dict(zip(_FIELDS, self._fields, strict=True))

    def _member(self, role: str, name: str, arguments: tuple[types.Type, ...]) -> Any:
        if role == ATTRIBUTE:
            return _format_of(self._format) if name == "format" else _ATTRIBUTES.get(name)
        return _PRODUCTS[self._format] if role == METHOD and name in ("__matmul__", "dot") else None

    def _to_object(self, fields: tuple[Any, ...]) -> Any:
        return self._python_class(fields[:3], shape=fields[3], copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _type_for, (self._python_class, self._format, self._fields)


_type_for: Callable[..., _SparseType] = cache(_SparseType)
_format_of = cache(members.constant)


def adapt(matrix: Any) -> Typed:
    """Return the fields of a sparse matrix or array, with its type."""
    if matrix.format not in _PRODUCTS:
        name = type(matrix).__name__
        raise CompileError(f"a compiled function cannot take a {name}; pass its .tocsr()")
    fields = matrix.data, matrix.indices, matrix.indptr, tuple(map(int, matrix.shape))
    return Typed(_type_for(type(matrix), matrix.format, tuple(map(typeof, fields))), fields, False)
