"""The registry behind `hotloop.extending`: what users say a function means in compiled code."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping
from types import FunctionType
from typing import Any

from hotloop._functions import library, types
from hotloop._functions.definition import Definition
from hotloop._hotloop import CompileError

#: What the library names of methods start with.
_RECEIVERS = frozenset(["ndarray", "number", "str", "bytes", "tuple", "list", "dict", "set"])

_WITH_LITERALS = types.Integer, types.Boolean, types.UnicodeType


class Overload:
    """`choose` takes the types of a call's arguments, and returns a function for them or None."""

    def __init__(
        self,
        choose: Callable[..., Any],
        options: Mapping[str, Any],
        receiver: Any = None,
        prefers_literals: bool = False,
    ) -> None:
        self.prefers_literals = prefers_literals
        self._choose, self._options, self._receiver = choose, options, receiver
        self._chosen: dict[Any, Any] = {}

    def function_for(self, positional: tuple[types.Type, ...], named: dict[str, types.Type]) -> Any:
        # The compiler asks again and again, and must get the same function each time.
        call = positional, tuple(named.items())
        if call not in self._chosen:
            self._chosen[call] = self._ask(positional, named)
        return self._chosen[call]

    def _ask(self, positional: tuple[types.Type, ...], named: dict[str, types.Type]) -> Any:
        if self._receiver is not None and not (
            isinstance(positional[0], self._receiver)
            if isinstance(self._receiver, type)
            else positional[0] == self._receiver
        ):
            return None
        import inspect

        from hotloop._functions import literals
        from hotloop.errors import ForceLiteralArg

        try:
            inspect.signature(self._choose).bind(*positional, **named)
        except TypeError:
            return None
        try:
            chosen, signatures = self._choose(*positional, **named), []
        except ForceLiteralArg as request:
            names = list(inspect.signature(self._choose).parameters)
            wanted = [at if at < len(positional) else names[at] for at in request.requested_args]
            given = dict(enumerate(positional)) | named
            # Asking again helps only if one of them is plain, and can have a literal type.
            if not any(type(given.get(it)) in _WITH_LITERALS for it in wanted):
                raise
            return Definition(literals.requester(len(positional), named, wanted))
        if isinstance(chosen, tuple):
            *signatures, chosen = chosen
        if not isinstance(chosen, FunctionType):
            return chosen
        definition = Definition(chosen, signatures, self._options)
        definition.literals = literals.values_by_parameter(chosen, positional, named)
        definition.prefers_literals = self.prefers_literals
        return definition


#: By the identity of the function, which is kept here, or by `method.NAME` or `attribute.NAME`.
_OVERLOADS: dict[int | str, tuple[Any, list[Overload]]] = {}


def add_function(function: Any, overload: Overload) -> None:
    _OVERLOADS.setdefault(id(function), (function, []))[1].append(overload)


def add_member(name: str, overload: Overload) -> None:
    _OVERLOADS.setdefault(name, (None, []))[1].append(overload)


def _overloads_of(callee: types.Static) -> list[Overload]:
    if issubclass(type(callee._value), Overload):
        # An intrinsic is its own overload.
        return [callee._value]
    key: int | str = id(callee._value)
    if isinstance(callee, types.Library) and _OVERLOADS:
        receiver, _, name = callee._value.partition(".")
        if receiver == "struct":
            role, _, name = name.partition(".")
            if role == "Overload":
                return _overloads_of(types.Library(name))
            key = f"{role.lower()}.{name}"
        elif receiver in _RECEIVERS:
            key = f"method.{name}"
        elif receiver == "attribute":
            key = callee._value
        else:
            try:
                key = id(library.value_of(callee._value))
            except (AttributeError, ImportError):
                return []
    return _OVERLOADS.get(key, (None, []))[1]


def may_apply(values: Iterable[Any], names: Iterable[str]) -> bool:
    """Whether code that reads these values, and attributes of these names, may call an overload."""
    return bool(_OVERLOADS) and (
        any(id(value) in _OVERLOADS for value in values)
        or any(f"{kind}.{name}" in _OVERLOADS for name in names for kind in ("method", "attribute"))
    )


def is_overloaded(callee: types.Static) -> bool:
    tests = _overloads_of, _is_about_struct, _is_constructor, _is_replace
    return any(test(callee) for test in tests)


def _is_replace(callee: types.Static) -> bool:
    return "dataclasses" in sys.modules and callee._value is sys.modules["dataclasses"].replace


def _is_about_struct(callee: types.Static) -> bool:
    """Whether this is a question of the form `struct.ROLE.NAME`."""
    return isinstance(callee, types.Library) and callee._value.startswith("struct.")


def _is_constructor(callee: types.Static) -> bool:
    if not isinstance(callee._value, type):
        return False
    from hotloop._functions.classes import structs

    return structs.is_constructible(callee._value)


def find(
    callee: types.Static,
    positional: tuple[types.Type, ...],
    named: dict[str, types.Type],
    values: list[Any],
    skipped: int,
) -> Any:
    """Return the function that the earliest willing overload gives, as Numba does.

    The first `skipped` have failed to compile. None lets the prelude answer.
    `values` has that of each argument with a literal type, and None for the others.
    """
    plain, refusal = (*positional, *named.values()), None
    candidates: list[Any] = []
    literal = tuple(
        types.maybe_literal(value) or it for value, it in zip(values, plain, strict=True)
    )
    for overload in _overloads_of(callee):
        attempts = [literal, plain] if overload.prefers_literals else [plain, literal]
        for given in dict.fromkeys(attempts):
            keywords = dict(zip(named, given[len(positional) :], strict=True))
            try:
                function = overload.function_for(given[: len(positional)], keywords)
                if function is not None and function not in candidates:
                    if len(candidates) == skipped:
                        return function
                    candidates.append(function)
            except CompileError as error:
                refusal = refusal or error
    if _is_about_struct(callee) or _is_constructor(callee):
        from hotloop._functions.classes import structs

        if not isinstance(callee, types.Library):
            return structs.constructor(callee._value, positional, named)
        _, role, name = callee._value.split(".", 2)
        if refusal is not None and role != "Overload":
            raise refusal
        return structs.member(role, name, positional, named)
    if _is_replace(callee) and len(positional) == 1:
        from hotloop._functions.classes import structs

        return structs.replacer(positional[0], tuple(named))
    if isinstance(callee, types.Library):
        return None
    arguments = ", ".join(map(str, (*positional, *named.values())))
    name = getattr(callee._value, "__name__", "this function")
    raise refusal or CompileError(f"no overload of {name} takes ({arguments})")
