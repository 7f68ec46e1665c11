"""`vectorize` and `guvectorize`: Python functions as the code of ufuncs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from hotloop._functions.definition import Definition, check_options
from hotloop._kernel import Arguments, Kernel, Keywords, text
from hotloop._ufunc import TypedLoops, Ufunc
from hotloop.types import NPDatetime, NPTimedelta, Signature, Type, parse_signature

if TYPE_CHECKING:
    from hotloop._float_errors import Twin
    from hotloop._time_loops import TimeLoop

Function = Callable[..., Any]

_TARGETS = "cpu", "parallel", "cuda"
_REORDERABLE = "reorderable"


@overload
def vectorize(
    ftylist_or_function: str | Signature | Sequence[Any] | None = (), **options: Any
) -> Callable[[Function], Vectorized]: ...
@overload
def vectorize(ftylist_or_function: Function, **options: Any) -> Vectorized: ...
def vectorize(ftylist_or_function: Any = (), **options: Any) -> Any:
    """Make a ufunc of a function of numbers. Use it bare, or give signatures and options.

    With no signatures a call takes the first earlier loop that holds its inputs, or else compiles
    one for their types. `identity` is the number that `reduce` starts from, or
    ``"reorderable"`` to promise that the order of the items is free.

    >>> @vectorize(["float32(float32, float32)", "float64(float64, float64)"])
    ... def gap(a, b):
    ...     return abs(a - b)
    """
    target, identity = _own_options(options)
    is_bare = callable(ftylist_or_function) and not isinstance(ftylist_or_function, Type)
    signatures = () if is_bare else ftylist_or_function

    def decorate(function: Function) -> Vectorized:
        definition = _definition(function, signatures, options, True)
        cls = VectorizedOverTimes if any(map(has_times, definition.signatures)) else Vectorized
        return cls(definition, target, identity)

    return decorate(ftylist_or_function) if is_bare else decorate


def guvectorize(
    *args: Any, writable_args: Iterable[int | str] = (), **options: Any
) -> Callable[[Function], Generalized]:
    """Make a generalised ufunc of a function that fills its last parameters.

    It takes signatures and a layout, or only a layout. It is then compiled for the types of each
    call, which must pass the outputs.

    >>> @guvectorize(["void(float64[:], float64[:])"], "(n)->()")
    ... def spread(x, out):
    ...     out[0] = x.max() - x.min()
    """
    if len(args) not in (1, 2) or callable(args[-1]):
        raise TypeError("guvectorize() takes signatures and a layout, or only a layout: '(n)->()'")
    signatures, layout = args[0] if len(args) == 2 else (), text("the layout", args[-1])
    target, identity = _own_options(options)

    def decorate(function: Function) -> Generalized:
        definition = _definition(function, signatures, options, False)
        cls = GeneralizedOverTimes if any(map(has_times, definition.signatures)) else Generalized
        return cls(definition, target, identity, layout, tuple(writable_args))

    return decorate


vectorize.__module__ = guvectorize.__module__ = "hotloop"


def _own_options(options: Keywords) -> tuple[str, Any]:
    """Take out the two options that `njit` does not have, and check them all."""
    target, identity = options.pop("target", "cpu"), options.pop("identity", None)
    if target not in _TARGETS:
        raise ValueError(f"unsupported target {target!r}: use 'cpu', 'parallel' or 'cuda'")
    if not (identity is None or identity == _REORDERABLE or hasattr(identity, "imag")):
        raise ValueError(f"invalid identity {identity!r}: use a number, 'reorderable' or None")
    check_options(options)
    return target, identity


def _definition(function: Any, signatures: Any, options: Keywords, elementwise: bool) -> Definition:
    function = getattr(function, "py_func", function)
    signatures = [signatures] if isinstance(signatures, str | Signature) else signatures or ()
    options = {"error_model": "numpy"} | options
    return Definition(function, signatures, options, elementwise)


def is_time(described: Type | None) -> bool:
    """Whether it is the type of a `datetime64` or a `timedelta64`, or of an array of them."""
    return isinstance(getattr(described, "dtype", described), NPDatetime | NPTimedelta)


def has_times(signature: Signature) -> bool:
    return any(map(is_time, (*signature.args, signature.return_type)))


def _is_time_value(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m")


class OfFunction(TypedLoops):
    """With `over_counts`, it is the kernel of a `TimeLoop`: its signatures and its `elements`."""

    _declares_times = False
    _twin: Twin | None = None

    def __init__(
        self,
        definition: Definition,
        target: str,
        identity: Any,
        layout: str | None = None,
        writable: tuple[int | str, ...] = (),
        over_counts: tuple[list[Signature], list[Type]] | None = None,
    ) -> None:
        self._body = definition
        function = self.py_func = definition.function
        code = function.__code__
        parameters = code.co_varnames[: code.co_argcount]
        for named in writable:
            if named not in parameters and named not in range(len(parameters)):
                raise ValueError(f"{function.__name__}: writable_args has no parameter {named!r}")
        numeric = [signature for signature in definition.signatures if not has_times(signature)]
        signatures, elements = over_counts or (numeric, [])
        self._decoration: Keywords = {
            "name": function.__name__,
            "parameters": parameters,
            "layout": layout,
            "location": f"{code.co_filename}, line {code.co_firstlineno}",
            "is_parallel": target != "cpu",
            "signatures": signatures,
            "elements": elements,
            "float_errors": None,
        }
        self._define_function(definition, self._decoration)
        functools.update_wrapper(self, function)
        self.name, self.target = function.__name__, target
        self.reorderable = identity is not None
        self.identity = None if identity == _REORDERABLE else identity
        self._recipe = type(self), (definition, target, identity, layout, writable)
        if over_counts is None:
            definition.declare(self)

    @cached_property
    def _time_loops(self) -> dict[Signature, TimeLoop]:
        return {}

    def _time_loop(self, arguments: Arguments, keywords: Keywords) -> TimeLoop | None:
        if not (self._declares_times or any(map(_is_time_value, arguments))):
            return None
        from hotloop import _time_loops

        return _time_loops.loop_for(self, arguments, keywords)

    def _explain(self, arguments: Arguments, keywords: Keywords) -> Any:
        if loop := self._time_loop(arguments, keywords):
            return loop.counting._explain(*loop.over_counts(arguments, keywords))
        return super()._explain(arguments, keywords)

    def _launch(
        self, arguments: Arguments, keywords: Keywords, serial: bool = False, offsets: Any = None
    ) -> Any:
        if loop := self._time_loop(arguments, keywords):
            return loop.launch(arguments, keywords)
        if self._traps_float_errors():
            from hotloop import _float_errors

            return _float_errors.launch(self, arguments, keywords, serial, offsets)
        return super()._launch(arguments, keywords, serial, offsets)

    @property
    def types(self) -> list[str]:
        """The loops in NumPy's type codes: those declared, or else those compiled so far."""
        import numpy as np

        loops: list[Any] = self._loops()
        if self._declares_times or self._time_loops:
            from hotloop import _time_loops

            loops = [*loops, *_time_loops.dtypes_of_loops(self)]
        codes = ("".join(np.dtype(name).char for name in loop) for loop in loops)
        return [f"{own[: self.nin]}->{own[self.nin :]}" for own in codes]

    @property
    def ntypes(self) -> int:
        return len(self.types)

    @property
    def targetoptions(self) -> Keywords:
        return {"nopython": True, **self._body.options}

    @property
    def ufunc(self) -> Kernel:
        """Itself. Numba keeps a NumPy ufunc here."""
        return self

    def __reduce__(self) -> Any:
        from hotloop._functions import pickling

        return pickling.importable_name(self) or super().__reduce__()


class Vectorized(OfFunction, Ufunc):
    """A ufunc made by `vectorize`. Compiled functions can call it too."""

    @property
    def _definition(self) -> Definition:
        return self._body

    def add(self, sig: Any) -> None:
        """Give it a loop, which later calls take if their arguments can be cast to it safely.

        The loop is compiled when a call first needs it.
        """
        if self._frozen:
            raise RuntimeError(f"compilation disabled for {self.name}")
        signature = parse_signature(sig)
        self._check_loop(signature)
        self._body.note_loop(signature.args, signature.return_type)

    def _compile_for_argtys(self, argtys: Iterable[Type], return_type: Type | None = None) -> None:
        """Numba's name, which libraries call."""
        self.add(Signature(return_type, argtys))

    def disable_compile(self) -> None:
        """Cast the arguments of later calls to the loops that it has."""
        if self._frozen:
            return
        if not (signatures := list(self._body.loops)):
            raise RuntimeError(f"{self.name} has not been compiled for any types yet")
        self._declare(signatures)
        self._body.given_signatures = self._body.signatures = signatures
        self._body.declare(self)

    @property
    def _frozen(self) -> bool:
        return bool(self._body.given_signatures)

    @_frozen.setter
    def _frozen(self, is_frozen: bool) -> None:
        if is_frozen:
            self.disable_compile()
        elif self._frozen:
            raise RuntimeError(f"{self.name} cannot lose its signatures; vectorize its py_func")

    def _method(self, method: str, *inputs: Any, **keywords: Any) -> Any:
        if method != "outer" and _is_time_value(inputs[0]):
            operands = inputs[::2] if method == "at" else inputs[:1] * 2
            if loop := self._time_loop(operands, {}):
                return loop.run_method(method, inputs, keywords)
        return super()._method(method, *inputs, **keywords)

    @cached_property
    def _reduction(self) -> Kernel:
        return _Tree(self)

    @cached_property
    def _regrouping(self) -> Callable[[str], tuple[bool, bool]]:
        return functools.cache(self._may_regroup)

    def _tree(self, dtype: str, has_initial: bool) -> Kernel | None:
        # An identity alone does not make a function associative, so that is proved from its code.
        if not self.reorderable:
            return None
        # Only a fold from the left meets the errors that Numba's does.
        if self._traps_float_errors() and ("float" in dtype or "complex" in dtype):
            return None
        if self.identity is not None and not self._regrouping(dtype)[has_initial]:
            return None
        return self._reduction.optimize() if self._is_optimized else self._reduction


class Generalized(OfFunction):
    """A generalised ufunc made by `guvectorize`."""

    _indexes_inputs = True

    @cached_property
    def signature(self) -> str:
        return self._layout()

    @cached_property
    def _definition(self) -> Definition:
        """What compiled functions call. They pass the outputs, and nothing is cast."""
        from hotloop._prelude.gufuncs import loop_over

        own = self._body
        declared = [signature.args for signature in own.signatures]
        is_view = [
            number >= self.nin or any(hasattr(types[number], "ndim") for types in declared)
            for number in range(self.nargs)
        ]
        body = Definition(own.function, (), own.options)
        body.snapshots = own.snapshots
        loop = Definition(loop_over(body, [core or [] for core in self._cores], is_view))
        loop.is_library = True
        return loop


class _OverTimes(OfFunction):
    """It has a signature with times, so each call chooses its loop in Python."""

    _declares_times = True

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._call_adapted(args, kwargs)


class VectorizedOverTimes(_OverTimes, Vectorized):
    pass


class GeneralizedOverTimes(_OverTimes, Generalized):
    pass


class _Tree(Kernel):
    def __init__(self, ufunc: Vectorized) -> None:
        self._define_tree(ufunc)
        self.name = ufunc.name
