"""The elements of arrays that are not numbers: times, strings and records."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

from hotloop._functions.types.base import Array, Type
from hotloop._functions.types.dtypes import Scalar, as_dtype, from_dtype


class _Time(Scalar):
    """`unit` is NumPy's name for one, as in "ns", or "" for a time that takes any."""

    type_name: ClassVar[str]

    def __init__(self, unit: str = "") -> None:
        self.unit = unit
        super().__init__(f"{self.type_name}[{unit}]" if unit else self.type_name)

    def cast_python_value(self, value: Any) -> Any:
        return as_dtype(self).type(value, *[self.unit] * bool(self.unit))


class NPDatetime(_Time, parameters=("unit",)):
    type_name = "datetime64"


class NPTimedelta(_Time, parameters=("unit",)):
    type_name = "timedelta64"


class CharSeq(Scalar, parameters=("count",)):
    """The dtype `S`. A value that is read from such an array is `bytes`."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"S{count}")


class UnicodeCharSeq(Scalar, parameters=("count",)):
    """The dtype `U`. A value that is read from such an array is a `str`."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"U{count}")


class Record(Type, parameters=("dtype",)):
    """An element of a structured array. `from_dtype` makes these."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype = _RECORD_DTYPES.setdefault(dtype, dtype)
        self.size: int = dtype.itemsize
        fields = [(name, *dtype.fields[name][:2]) for name in dtype.names]
        #: Each field's name, offset, element type and shape.
        self._fields = [(name, at, from_dtype(of.base), of.shape) for name, of, at in fields]
        self.members = [
            (name, Array(of, len(shape), "C") if shape else of)
            for name, _, of, shape in self._fields
        ]
        self.fields = dict(self.members)
        names = ", ".join(f"{name}: {of}" for name, of in self.members)
        super().__init__(f"Record({names})")

    @classmethod
    def make_c_struct(cls, name_types: Iterable[tuple[str, Type]]) -> Record:
        """Return the record with these fields, padded as a C compiler would."""
        import numpy

        return cls(numpy.dtype([(name, as_dtype(of)) for name, of in name_types], align=True))

    def typeof(self, field: str) -> Type:
        return self.fields[field]

    def __reduce__(self) -> tuple[Any, ...]:
        return Record, (self.dtype,)


#: The compiler tells dtypes apart by identity, so equal ones must be one object.
_RECORD_DTYPES: dict[Any, Any] = {}
