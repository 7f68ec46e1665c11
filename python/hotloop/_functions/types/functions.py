"""The types of functions that are called through an address, and of pointers."""

from __future__ import annotations

from abc import ABC, abstractmethod

from hotloop._functions.types.base import Signature, Type
from hotloop._functions.types.static import Static


class Foreign(Static, parameters=("_value", "args", "return_type", "kind")):
    """A C function. The value is its address, and `kind` is a `foreign.Kind`."""

    _label = "foreign"

    def __init__(
        self, address: int | None, args: tuple[Type, ...], return_type: Type | None, kind: int
    ) -> None:
        self.args, self.return_type, self.kind = args, return_type, kind
        super().__init__(address)


class WrapperAddressProtocol(ABC):
    """The base of objects that stand for a C function. Compiled code can call them."""

    @abstractmethod
    def __wrapper_address__(self) -> int:
        """Return the function's address."""

    @abstractmethod
    def signature(self) -> Signature:
        """Return its signature, which may have numbers and pointers."""


class ExternalFunction(WrapperAddressProtocol):
    """A C function that the process has loaded, or that `llvmlite.binding` knows by name."""

    def __init__(self, symbol: str, sig: Signature) -> None:
        self.symbol, self.sig = symbol, sig

    def __wrapper_address__(self) -> int:
        from hotloop._functions.foreign import address_of

        return address_of(self.symbol)

    def signature(self) -> Signature:
        return self.sig


class FunctionType(Type, parameters=("signature",)):
    """In a signature, any compiled function. The code is compiled for each one that is passed."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        super().__init__(f"FunctionType[{signature}]")


class CPointer(Type, parameters=("dtype",)):
    """A parameter of a `cfunc`, which can be indexed or passed to `carray`."""

    def __init__(self, dtype: Type) -> None:
        self.dtype = dtype
        super().__init__(f"{dtype}*")
