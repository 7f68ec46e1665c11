"""Runs code that is written for Numba's LLVM builder, and gives a function in the compiled subset.

The user's `codegen` builds a real function of `llvmlite.ir`, which is pure Python. That function
never reaches LLVM: it is translated to text for the front end, so it runs in both tiers and on
every target, and its effects are known.

| Module | Job |
|---|---|
| `context`, `cgutils`, `imputils`, `arrayobj`, `bits` | What user code calls, by Numba's names |
| `representation` | The LLVM type of each of hotloop's types, and the layout of LLVM's in memory |
| `writer` | The text being written, and the forms that LLVM's values have in it |
| `operations` | The expression for each operation on numbers, and for LLVM's own intrinsics |
| `instructions`, `calls` | The statements for one instruction |
| `blocks` | The control flow, which the decompiler's `structure` nests |
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from llvmlite import ir

from hotloop._functions import source, types
from hotloop._functions.definition import Definition
from hotloop._functions.lowlevel import blocks, representation
from hotloop._functions.lowlevel.context import Context, TypingContext
from hotloop._functions.lowlevel.writer import Writer
from hotloop._hotloop import CompileError

__all__ = ["Argument", "TypingContext", "record"]

_NUMBERS = count(1)


class Argument(NamedTuple):
    """A parameter of the compiled function."""

    name: str
    type: types.Type


def record(
    codegen: Callable[..., Any],
    signature: types.Signature,
    name: str,
    parameters: Sequence[Argument] | None = None,
    arguments: Sequence[Any] | None = None,
) -> Definition:
    """Return the function that `codegen` writes, whose parameters are by default the signature's.

    `arguments` are what `codegen` gets, converted to the signature's types. Each is one of the
    parameters, a tuple of them, or a constant.
    """
    if parameters is None:
        parameters = [Argument(f"_{at}", it) for at, it in enumerate(signature.args)]
    arguments = parameters if arguments is None else arguments
    names = [f"_{at}" for at in range(len(parameters))]
    try:
        if len(arguments) != len(signature.args):
            raise CompileError(
                f"its signature {signature} does not have {len(arguments)} arguments"
            )
        signature = types.Signature(
            signature.return_type, map(_taken_as, arguments, signature.args)
        )
        function = _build(codegen, signature, parameters, arguments)
        writer = Writer()
        given = [writer.unpack(own, it.type) for own, it in zip(names, parameters, strict=True)]
        body = blocks.translate(function, given, signature.return_type or types.none, writer)
    except Exception as error:
        reason = error if isinstance(error, CompileError) else f"it raised {error!r}"
        raise CompileError(f"the low-level code of {name} cannot be compiled: {reason}") from error
    definition = _define(name, names, body, writer.globals)
    if names == (keywords := [it.name for it in parameters]):
        return definition
    # A keyword could hide a name that the body uses, such as `address`.
    return _define(
        name, keywords, f"    return _body({', '.join(keywords)})", {"_body": definition}
    )


def _taken_as(argument: Any, declared: types.Type) -> types.Type:
    """Signatures often leave out that an array is read-only, which Numba allows."""
    given = getattr(argument, "type", None)
    if isinstance(given, types.Array) and given.copy(readonly=False) == declared:
        return given
    return declared


def _build(
    codegen: Callable[..., Any],
    signature: types.Signature,
    parameters: Sequence[Argument],
    arguments: Sequence[Any],
) -> Any:
    result = signature.return_type or types.none
    returned, *taken = map(representation.of_value, [result, *(it.type for it in parameters)])
    function = ir.Function(ir.Module(), ir.FunctionType(returned, taken), "intrinsic")
    context, builder = Context(), ir.IRBuilder(function.append_basic_block())

    def converted(argument: Any, wanted: Any) -> Any:
        if isinstance(argument, Argument):
            value = function.args[parameters.index(argument)]
            return context.cast(builder, value, argument.type, wanted)
        if isinstance(argument, tuple):
            return context.make_tuple(builder, wanted, list(map(converted, argument, wanted)))
        return context.get_constant_generic(builder, wanted, argument)

    value = codegen(context, builder, signature, tuple(map(converted, arguments, signature.args)))
    if result == types.none:
        value = context.get_dummy_value()
    if getattr(value, "type", None) != returned:
        raise CompileError(f"it gives {getattr(value, 'type', value)} where {result} is declared")
    builder.ret(value)
    return function


def _define(name: str, parameters: list[str], body: str, namespace: dict[str, Any]) -> Definition:
    """It counts as a part of the library, so that messages point at the user's call."""
    # The library's functions are found by name alone, so each text needs a file of its own.
    file = f"<the low-level code of {name}, number {next(_NUMBERS)}>"
    text = f"def _({', '.join(parameters)}):\n{body}\n"
    source.remember(file, text)
    exec(compile(text, file, "exec"), namespace)
    namespace["_"].__name__ = name
    options = {"boundscheck": False, "error_model": "numpy", "fastmath": False}
    definition = Definition(namespace["_"], (), options)
    definition.is_library, definition.wraparound = True, False
    return definition
