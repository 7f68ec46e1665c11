"""Members of Numba's modules that hotloop has no use for under its own name."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

import numpy as np

from hotloop import types

#: The release of Numba whose API this is. `_path/numba.dist-info/METADATA` says the same.
_RELEASE = 0, 68, 1
__version__ = ".".join(map(str, _RELEASE))

_VersionInfo = namedtuple("_VersionInfo", "major minor patch short full string tuple git_revision")
version_info = _VersionInfo._make(
    [*_RELEASE, _RELEASE[:2], _RELEASE, __version__, tuple(__version__.split(".")), None]
)

numpy_version = tuple(map(int, np.__version__.split(".")[:2]))


def launch_threads() -> None:
    """Change nothing. The pool starts its threads when a loop needs them."""


def threading_layer() -> str:
    """Name the layer of Numba's that makes the promises of hotloop's pool: any thread may use it,
    and it survives `fork`."""
    return "tbb"


def signature(return_type: types.Type | None, *args: types.Type) -> types.Signature:
    return types.Signature(return_type, args)


def is_signature(value: Any) -> bool:
    return isinstance(value, str | tuple | types.Signature)


def normalize_signature(given: Any) -> tuple[tuple[types.Type, ...], types.Type | None]:
    parsed = types.parse_signature(given)
    return parsed.args, parsed.return_type


def map_layout(array: Any) -> str:
    return "C" if array.flags.c_contiguous else "F" if array.flags.f_contiguous else "A"


def is_nonelike(described: Any) -> bool:
    """Whether an overload's argument is None, given or by default."""
    return described is None or isinstance(described, types.NoneType | types.Omitted)


def type_can_asarray(described: Any) -> bool:
    accepted = types.Array, types.Sequence, types.Number, types.Boolean
    return isinstance(described, accepted)


def box_value(typ: types.Type, val: Any, c: Any) -> Any:
    return c.box(typ, val)


def unbox_value(typ: types.Type, obj: Any, c: Any) -> Any:
    return c.unbox(typ, obj)
