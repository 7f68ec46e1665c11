"""`njit` and `jit`, and the compiled function that they return."""

from __future__ import annotations

import sys
from operator import attrgetter
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Self, overload

import hotloop
from hotloop import _hotloop, config
from hotloop._functions import types
from hotloop._functions.definition import JITABLE, Definition, check_options

if TYPE_CHECKING:
    from collections.abc import Callable

    from hotloop._explain import Explanation
    from hotloop._functions.inspection import Variant, Variants
    from hotloop._functions.typing import Compiled, Decorator, Parameters, Result, Signatures

COPIED_ATTRIBUTES = "__module__", "__name__", "__qualname__", "__doc__"


class Dispatcher(_hotloop.Dispatcher):
    """A function that is compiled for the types of its arguments when it first meets them."""

    # In slots, so that `functools.wraps` does not copy them from one function to another.
    __slots__ = "__dict__", "__weakref__", "_definition", "_kept"

    if TYPE_CHECKING:
        __name__: str
        __qualname__: str

    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        #: The objects that the compiled code refers to.
        self._kept: dict[int, Any] = {}
        function, attributes = definition.function, vars(self)
        attributes.update(vars(function), __wrapped__=function)
        for name in COPIED_ATTRIBUTES:
            attributes[name] = getattr(function, name)

    @property
    def py_func(self) -> FunctionType:
        """The function without its decorator."""
        return self._definition.function

    @property
    def __code__(self) -> Any:
        return self.py_func.__code__

    @property
    def __annotations__(self) -> Any:  # type: ignore[override]
        return self.py_func.__annotations__

    @property
    def __defaults__(self) -> Any:
        return self.py_func.__defaults__

    @property
    def targetoptions(self) -> dict[str, Any]:
        """The options. `recompile` applies a change to them."""
        definition = self._definition
        if not isinstance(definition.options, dict) or "nopython" not in definition.options:
            definition.options = {"nopython": True, **definition.options}
        return definition.options

    @property
    def _numba_type_(self) -> types.Type:
        return types.Dispatcher(self)

    @property
    def signatures(self) -> list[tuple[types.Type, ...]]:
        """The argument types of each signature that it was given or has been compiled for."""
        given = [signature.args for signature in self._definition.signatures]
        return given or list(self._variants())

    @property
    def nopython_signatures(self) -> list[types.Signature]:
        """The same, with the types of the results."""
        for signature in self._definition.signatures:
            self._compile(signature)
        return [types.Signature(result, given) for given, (_, result) in self._variants().items()]

    def _variants(self) -> dict[tuple[types.Type, ...], tuple[Dispatcher, types.Type]]:
        """By its argument types, the function that holds each variant, and its result's type."""
        own = self._definition
        names = own.parameters.names if own.literals else []
        values = dict(enumerate(types.maybe_literal(own.literals.get(name)) for name in names))
        found = {
            tuple(values.get(at) or it for at, it in enumerate(arguments)): (self, result)
            for arguments, result in self._compiled()
        }
        for copy in own.by_value.values():
            found |= copy._variants()
        return found

    @property
    def overloads(self) -> Variants:
        """Its variants, by the types of their arguments."""
        from hotloop._functions.inspection import Variants

        return Variants(self)

    def get_compile_result(self, signature: Any) -> Variant:
        """Compile it for a signature, and return that variant."""
        return self.compile(signature).overloads[hotloop.types.parse_signature(signature).args]

    def get_overload(self, signature: Any) -> Dispatcher:
        """Return the entry point of the variant that it has for a signature."""
        found: Dispatcher = self.overloads[
            hotloop.types.parse_signature(signature).args
        ].entry_point
        return found

    def inspect_types(self, file: Any = None, signature: Any = None, **_style: Any) -> None:
        """Print the explanation and the typed IR of each variant, or of one."""
        self.overloads.show(signature, lambda it: f"{it}\n\n{it.ir}", file)

    def inspect_llvm(self, signature: Any = None) -> Any:
        """Return what LLVM is given for one variant, or a dict of that for each."""
        return self.overloads.explained(signature, attrgetter("llvm"))

    def inspect_asm(self, signature: Any = None) -> Any:
        """Return the optimised machine code of one variant, or a dict of that for each."""
        return self.overloads.explained(signature, attrgetter("assembly"))

    def parallel_diagnostics(self, signature: Any = None, level: int = 1) -> None:
        """Print the explanation of each variant, or of one, which names its racing loops."""
        self.overloads.show(signature, str)

    def enable_caching(self) -> None:
        """Change nothing, since the cache is always on."""

    def _set_uuid(self, _uuid: str) -> None:
        """Change nothing. Libraries call it to keep a key of Numba's cache the same in each run."""

    def compile(self, signature: Any) -> Self:
        """Compile it for a signature now."""
        signature = Definition(self.py_func, [signature]).signatures[0]
        given = self._definition.signatures
        if not given or signature in given:
            self._compile(signature)
            return self
        # The given signatures keep the globals of the decoration, and this one reads them now.
        for earlier in given:
            self._compile(earlier)
        self._definition.snapshots.declared = None
        self._compile(signature)
        given.append(signature)
        self._reset_dispatch()
        return self

    def recompile(self) -> None:
        """Compile it again for the same types, with the present values of its globals."""
        from hotloop._functions import variants

        compiled = self._compiled()
        variants.forget(self._definition)
        self._definition.declare(self)
        self._forget()
        self._definition.by_value.clear()
        vars(self._definition).pop("identity", None)
        for arguments, _ in compiled if not self._definition.signatures else ():
            self._compile(types.Signature(None, arguments))

    def disable_compile(self, val: bool = True) -> None:
        """Convert the arguments of later calls to the types that it has been compiled for.

        With False, later calls compile for their own types again.
        """
        if not val:
            for signature in self._definition.signatures:
                self._compile(signature)
            self._definition.signatures = []
        elif not self.signatures:
            raise RuntimeError(f"{self.__name__} has not been compiled for any types yet")
        elif not self._definition.signatures:
            self._definition.signatures = self.nopython_signatures
        self._reset_dispatch()

    def optimize(self) -> Self:
        """Make every later call run optimised code, waiting for the compiler if need be."""
        self._optimize()
        return self

    def explain(self, *args: Any, target: str = "cpu", **kwargs: Any) -> Explanation:
        """Compile for the arguments of a call, run nothing, and say what that call would do."""
        from hotloop._explain import Explanation

        if target != "cpu":
            raise ValueError(f"a compiled function runs only on the 'cpu', not on {target!r}")
        try:
            return Explanation(self.__name__, [self._explain(args, kwargs)])
        except _hotloop.CompileError:
            if not self._definition.needed_literals:
                raise
        from hotloop._functions.literals import for_values

        return for_values(self, (*args, *kwargs.values()), tuple(kwargs)).explain(*args, **kwargs)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<hotloop function {self.__qualname__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        from hotloop._functions import pickling

        return pickling.importable_name(self) or pickling.reduce_dispatcher(self)

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self


Dispatcher._enable_vectorcall()


class _Interpreted(Dispatcher):
    """A function with `forceobj=True`, which asks for Python's objects and Python's rules."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.py_func(*args, **kwargs)


def dispatcher_for(definition: Definition) -> Dispatcher:
    return (_Interpreted if definition.options.get("forceobj") else Dispatcher)(definition)


@overload
def jit(signature_or_function: Signatures = None, **options: Any) -> Decorator: ...
@overload
def jit(
    signature_or_function: Callable[Parameters, Result], **options: Any
) -> Compiled[Parameters, Result]: ...
def jit(signature_or_function: Any = None, **options: Any) -> Any:
    """Compile a function, for the given signatures or else for the arguments of each call.

    It takes Numba's options. Nothing is compiled, or can fail to compile, until the first call.
    """
    check_options(options)
    given = signature_or_function
    if given is not None and not isinstance(given, str | tuple | list | types.Signature):
        return _decorate(given, [], options)
    signatures = [] if given is None else hotloop.types.signature_list(given)
    return lambda function: _decorate(function, signatures, options)


@overload
def njit(signature_or_function: Signatures = None, **options: Any) -> Decorator: ...
@overload
def njit(
    signature_or_function: Callable[Parameters, Result], **options: Any
) -> Compiled[Parameters, Result]: ...
def njit(signature_or_function: Any = None, **options: Any) -> Any:
    """Compile a function when it is first called. It is the same as `jit`.

    >>> @njit(parallel=True)
    ... def total(x):
    ...     result = 0.0
    ...     for i in prange(len(x)):
    ...         result += x[i]
    ...     return result
    """
    return jit(signature_or_function, **options)


def jit_module(**options: Any) -> None:
    """Decorate with `jit` each function that the calling module has defined so far."""
    namespace = sys._getframe(1).f_globals
    for name, value in list(namespace.items()):
        if isinstance(value, FunctionType) and value.__globals__ is namespace:
            namespace[name] = jit(value, **options)


def _decorate(function: Any, signatures: list[Any], options: dict[str, Any]) -> Any:
    if isinstance(function, Dispatcher):
        raise TypeError(f"{function.__name__} is compiled already; its .py_func is the original")
    definition = Definition(function, signatures, dict(options))
    if config.DISABLE_JIT:
        # Ufuncs and C callbacks are still compiled, and may call it.
        JITABLE[function] = definition
        return function
    dispatcher = dispatcher_for(definition)
    definition.declare(dispatcher)
    return dispatcher
