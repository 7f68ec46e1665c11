"""Numba's names for errors and warnings. Each of its errors is `hotloop.CompileError` here."""

from collections.abc import Iterable as _Iterable

from hotloop._hotloop import CompileError

NumbaError = TypingError = UnsupportedError = LoweringError = CompileError
NumbaTypeError = NumbaValueError = NumbaNotImplementedError = RequireLiteralValue = CompileError
NumbaAssertionError = NumbaAttributeError = NumbaIndexError = NumbaKeyError = CompileError
NumbaRuntimeError = InternalError = LiteralTypingError = UnsupportedBytecodeError = CompileError
CompilerError = CompileError


class ForceLiteralArg(CompileError):
    """An overload raises this to be asked again, with literal types for these arguments."""

    def __init__(self, arg_indices: _Iterable[int], *_: object, **__: object) -> None:
        self.requested_args = frozenset(arg_indices)
        super().__init__(f"the arguments at {sorted(self.requested_args)} must be constants")


class NumbaWarning(Warning):
    """Never issued. It and its subclasses let code that filters Numba's warnings run unchanged."""


class NumbaPerformanceWarning(NumbaWarning):
    pass


class NumbaDeprecationWarning(NumbaWarning, DeprecationWarning):
    pass


class NumbaPendingDeprecationWarning(NumbaWarning, PendingDeprecationWarning):
    pass


class NumbaExperimentalFeatureWarning(NumbaWarning):
    pass


class NumbaTypeSafetyWarning(NumbaWarning):
    pass


class NumbaParallelSafetyWarning(NumbaWarning):
    pass


class NumbaInvalidConfigWarning(NumbaWarning):
    pass


class NumbaPedanticWarning(NumbaWarning):
    pass


class NumbaIRAssumptionWarning(NumbaPedanticWarning):
    pass
