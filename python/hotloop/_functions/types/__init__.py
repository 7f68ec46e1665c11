"""The classes of type objects, with Numba's names and hierarchy.

The compiler's own `Type` is the model, and these classes show it to users. A class that declares
`parameters` starts a *family*, which has its subclasses too. Two types are equal when they are of
one family and those attributes are equal. The extension converts both ways, in `function/types.rs`.

Making all the classes would take a quarter of a first result's time, so each module is imported
when one of its names is first used. The pickles of version 1 look for every name here too.
"""

import sys
from typing import TYPE_CHECKING, Any

_NAMES = {
    "base": "Array ArrayCompatible Buffer Hashable IterableType NoneType Optional "
    "Sequence Signature Type UnicodeType none",
    "constants": "BooleanLiteral IntEnumMember IntegerLiteral Literal Omitted StringLiteral "
    "literal maybe_literal unliteral",
    "containers": "BaseAnonymousTuple BaseNamedTuple BaseTuple Bytes DictType GeneratorAsTuple "
    "List ListAsTuple ListType NamedTuple NamedUniTuple RangeType Set SliceType "
    "Tuple UniTuple from_key",
    "dtypes": "Boolean Complex Float Integer Number Scalar as_dtype as_type from_dtype",
    "elements": "CharSeq NPDatetime NPTimedelta Record UnicodeCharSeq",
    "functions": "CPointer ExternalFunction Foreign FunctionType WrapperAddressProtocol",
    "static": "DTypeSpec Dispatcher EllipsisType ExceptionClass Library Opaque Static TupleClass",
    "structs": "ClassInstanceType ClassType DeferredType PyObject Struct StructKind StructRef",
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names.split()}

#: Those that `hotloop.types` does not have.
_PRIVATE = "EllipsisType ExceptionClass Foreign GeneratorAsTuple Library ListAsTuple "
_PRIVATE += "Opaque Scalar Static Struct StructKind TupleClass as_type from_key none"


def _import_name(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    __import__(home := f"{__name__}.{_HOMES[name]}")
    return globals().setdefault(name, getattr(sys.modules[home], name))


if TYPE_CHECKING:
    from hotloop._functions.types.base import *  # noqa: F403
    from hotloop._functions.types.constants import *  # noqa: F403
    from hotloop._functions.types.containers import *  # noqa: F403
    from hotloop._functions.types.dtypes import *  # noqa: F403
    from hotloop._functions.types.elements import *  # noqa: F403
    from hotloop._functions.types.functions import *  # noqa: F403
    from hotloop._functions.types.static import *  # noqa: F403
    from hotloop._functions.types.structs import *  # noqa: F403
else:
    __all__ = sorted(_HOMES.keys() - _PRIVATE.split())
    __getattr__ = _import_name
