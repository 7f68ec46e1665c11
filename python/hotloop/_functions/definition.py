"""A function as it was decorated: its options, signatures, parameters and source."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

from hotloop import config
from hotloop._functions import types
from hotloop._functions.locks import COMPILING, cached
from hotloop._hotloop import CompileError

if TYPE_CHECKING:
    from hotloop._functions.snapshots import Snapshots
    from hotloop._functions.source import Source

_OPTIONS = {
    *("boundscheck", "error_model", "fastmath", "forceobj", "locals", "nogil", "parallel"),
    # These of Numba's change nothing here.
    *("cache", "debug", "forceinline", "inline", "looplift", "nopython", "no_rewrites", "_nrt"),
    *("no_cfunc_wrapper", "no_cpython_wrapper", "_dbg_extend_lifetimes", "_dbg_optnone"),
}

_FASTMATH_FLAGS = frozenset(["afn", "arcp", "contract", "fast", "ninf", "nnan", "nsz", "reassoc"])

#: The flags of code that has `*args`, and `**kwargs`.
_HAS_REST, _HAS_KEYWORDS = 0x04, 0x08

_SERIAL_NUMBERS = itertools.count()


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := options.keys() - _OPTIONS:
        from difflib import get_close_matches

        advice = [f"; did you mean {it!r}?" for it in get_close_matches(min(unknown), _OPTIONS, 1)]
        raise TypeError(f"unknown option {min(unknown)!r}{''.join(advice)}")
    if options.get("error_model", "python") not in ("python", "numpy"):
        raise ValueError(f"error_model must be 'python' or 'numpy', not {options['error_model']!r}")
    flags = options.get("fastmath")
    if isinstance(flags, set | frozenset | dict) and (unknown := set(flags) - _FASTMATH_FLAGS):
        raise ValueError(f"unknown fastmath flag {min(unknown)!r}")


class Parameters(SimpleNamespace):
    """What it takes to bind a call's arguments. A named tuple would import `ast` on Python 3.14."""

    function: str
    #: In the order in which they are written, that of `*args` included.
    names: list[str]
    #: For each of them, nothing or its default.
    defaults: list[list[Any]]
    positional_only: int
    positional: int
    has_rest: bool


class Definition:
    """Making one reads nothing, so a faulty function fails only when it is used."""

    wraparound = True
    is_library = False
    #: The parameters for whose values it is compiled.
    literals: Mapping[str, Any] = {}
    #: The parameters without whose values it has turned out not to compile.
    needed_literals: Sequence[str] = ()
    #: Whether it comes from an overload with `prefer_literal`.
    prefers_literals = False
    #: The loops that a ufunc without signatures has so far. Only those from `add` name results.
    loops: Sequence[types.Signature] = ()
    #: If it is the kernel of a stencil, the neighborhood, `cval` and `standard_indexing`.
    stencil: tuple[Any, Any, tuple[str, ...]] | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        signatures: Iterable[Any] = (),
        options: Mapping[str, Any] | None = None,
        elementwise: bool = False,
    ) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"only a Python function can be compiled, not {function!r}")
        self.function = function
        self.given_signatures = list(signatures)
        self.options = options or {}
        self.elementwise = elementwise
        self.serial_number = next(_SERIAL_NUMBERS)

    @cached
    def signatures(self) -> list[types.Signature]:
        if not self.given_signatures:
            return []
        from hotloop.types import parse_signature

        signatures = [parse_signature(signature) for signature in self.given_signatures]
        count = len(self.parameters.names)
        for signature in signatures:
            if len(signature.args) != count:
                raise TypeError(
                    f"{self.function.__name__} has {count} parameter(s), but its signature "
                    f"{signature} has {len(signature.args)}"
                )
        return signatures

    @property
    def callee_signatures(self) -> list[types.Signature]:
        """Those that bind compiled callers. Numba inlines before it types, and so skips them."""
        return [] if self.is_inlined else self.signatures

    @property
    def added_signatures(self) -> list[types.Signature]:
        return [loop for loop in self.loops if loop.return_type is not None]

    def note_loop(self, arguments: Iterable[types.Type], result: types.Type | None = None) -> None:
        """Say that its ufunc has a loop for these arguments, unless it has one already."""
        loop = types.Signature(result, arguments)
        with COMPILING:
            known = map(_dtypes_of, self.loops)
            if not self.given_signatures and _dtypes_of(loop) not in known:
                self.loops = [*self.loops, loop]

    @property
    def is_inlined(self) -> bool:
        """Whether Numba would copy its code into each caller, which then owns that copy."""
        return self.options.get("inline") == "always"

    @cached
    def snapshots(self) -> Snapshots:
        """The values of its globals that its variants see."""
        from hotloop._functions.snapshots import Snapshots

        return Snapshots()

    @cached
    def stand_ins(self) -> dict[tuple[Any, int], Any]:
        """The copies of other functions that hold their code for this one as an argument."""
        return {}

    @cached
    def by_value(self) -> dict[Any, Any]:
        """Its copies that are compiled for some values of its `needed_literals`."""
        return {}

    def declare(self, decorated: Any) -> None:
        """Say that it has become `decorated`. If it has signatures, this reads its globals."""
        if self.given_signatures:
            from hotloop._functions import variants

            variants.declare(self, decorated)

    @cached
    def source(self) -> Source:
        from hotloop._functions import source

        if self.options.get("forceobj"):
            raise CompileError(
                f"{self.function.__name__} asks for forceobj=True, and hotloop has no object mode; "
                "remove the decorator to run it in the interpreter"
            )
        return source.find(self.function, self.is_library)

    @cached
    def parameters(self) -> Parameters:
        code, defaults = self.function.__code__, self.defaults
        if code.co_flags & _HAS_KEYWORDS:
            raise CompileError(f"{code.co_name} cannot be compiled with **kwargs; name each one")
        count, has_rest = code.co_argcount, bool(code.co_flags & _HAS_REST)
        names = list(code.co_varnames[: count + code.co_kwonlyargcount + has_rest])
        if has_rest:
            names.insert(count, names.pop())
        given = [[defaults[name]] if name in defaults else [] for name in names]
        name = self.function.__name__
        return Parameters(
            function=name,
            names=names,
            defaults=given,
            positional_only=code.co_posonlyargcount,
            positional=count,
            has_rest=has_rest,
        )

    @cached
    def identity(self) -> bytes:
        """What its pickles have in common, in any process."""
        return os.urandom(16)

    @property
    def defaults(self) -> dict[str, Any]:
        code, values = self.function.__code__, self.function.__defaults__ or ()
        names = code.co_varnames[code.co_argcount - len(values) : code.co_argcount]
        return dict(zip(names, values, strict=True)) | (self.function.__kwdefaults__ or {})

    @property
    def locals(self) -> dict[str, types.Type]:
        return dict(self.options.get("locals") or {})

    @property
    def boundscheck(self) -> bool:
        if config.BOUNDSCHECK is not None and not self.is_library:
            return bool(config.BOUNDSCHECK)
        return self.options.get("boundscheck") in (None, True)

    @property
    def checks_division(self) -> bool | None:
        """Whether dividing scalars by zero raises, or None if its caller decides."""
        model = self.options.get("error_model")
        return None if model is None else bool(model == "python")

    @property
    def parallel(self) -> bool:
        parallel = self.options.get("parallel")
        return bool(parallel.get("prange", True) if isinstance(parallel, dict) else parallel)

    @property
    def nogil(self) -> bool:
        return bool(self.options.get("nogil"))

    @property
    def fastmath(self) -> bool | None:
        """Whether sums may be reordered, or None if its caller decides. A set of flags must allow
        that to have any effect."""
        if "fastmath" not in self.options:
            return None
        flags = self.options["fastmath"]
        if isinstance(flags, dict):
            flags = {flag for flag, is_set in flags.items() if is_set}
        return bool(flags & {"fast", "reassoc"} if isinstance(flags, set | frozenset) else flags)

    def __reduce__(self) -> tuple[Any, ...]:
        from hotloop._functions import pickling

        return pickling.reduce_definition(self)


def _dtypes_of(loop: types.Signature) -> list[types.Type]:
    return [getattr(argument, "dtype", argument) for argument in loop.args]


#: Plain functions that compiled code may call.
JITABLE: dict[Callable[..., Any], Definition] = {}


def find_definition(value: Any) -> Definition | None:
    """Return the definition behind a user's value, if compiled code can call it as a function."""
    if isinstance(value, FunctionType):
        return JITABLE.get(value)
    # The class is asked, so that no `__getattr__` of a stranger's runs.
    is_ours = any(base.__module__.startswith("hotloop.") for base in type(value).__mro__)
    definition = getattr(value, "_definition", value) if is_ours else None
    return definition if isinstance(definition, Definition) else None
