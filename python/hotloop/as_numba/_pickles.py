"""Loads the functions and types that Numba pickled, such as those in a saved model.

Numba pickles a compiled function as a class and the keywords that rebuild it, in a nested pickle
written by its copy of cloudpickle. It pickles a type as its class and its attributes.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

from hotloop import types
from hotloop._functions.dispatcher import Dispatcher, jit
from hotloop._functions.types import Scalar
from hotloop._vectorize import Generalized, Vectorized, guvectorize, vectorize


class _Recipe(NamedTuple):
    cls: type
    keywords: dict[str, Any]


class _Signature(types.Signature):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.return_type, self.args = state[:2]


class _UfuncBody(NamedTuple):
    """Stands for the dispatcher inside one of Numba's ufuncs."""

    py_func: Any
    options: dict[str, Any]


class UnionType:
    """An attribute of Numba's tuple types, which is loaded and then dropped."""


#: What the nested pickles name, and no program imports.
_NESTED_NAMES = {
    ("numba.core.serialize", "_CustomPickled"): _Recipe,
    ("numba.core.typing.templates", "Signature"): _Signature,
    ("numba.np.ufunc.ufuncbuilder", "UFuncDispatcher"): _UfuncBody,
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("numba.cloudpickle"):
            module = "cloudpickle.cloudpickle"
        return _NESTED_NAMES.get((module, name)) or super().find_class(module, name)


def load(nested: bytes) -> _Recipe:
    return _Recipe(*_Unpickler(io.BytesIO(nested)).load())


def rebuild(recipe: _Recipe) -> Any:
    if recipe.cls not in _MAKERS:
        raise pickle.UnpicklingError(f"hotloop cannot load a {recipe.cls.__name__} of Numba's")
    return _MAKERS[recipe.cls](SimpleNamespace(**recipe.keywords))


def _function(state: SimpleNamespace) -> Any:
    return jit(state.sigs or None, **state.targetoptions, locals=state.locals)(state.py_func)


def _ufunc(state: SimpleNamespace) -> Any:
    body, signatures = state.dispatcher, state.siglist if state.frozen else ()
    ufunc: Vectorized = vectorize(signatures, identity=state.identity, **body.options)(body.py_func)
    for signature in () if state.frozen else state.siglist:
        ufunc.add(signature)
    return ufunc


def _generalized_ufunc(state: SimpleNamespace) -> Any:
    options = state.targetoptions | {"identity": state.identity}
    signatures = [] if state.is_dynamic else state.typesigs
    decorate = guvectorize(
        signatures, state.signature, writable_args=state.writable_args, **options
    )
    return decorate(state.py_func)


_MAKERS: dict[type, Callable[[SimpleNamespace], Any]] = {
    Dispatcher: _function,
    Generalized: _generalized_ufunc,
    Vectorized: _ufunc,
    _UfuncBody: lambda state: _UfuncBody(state.pyfunc, state.targetoptions),
}

#: For each class of types, the attributes of Numba's that are the arguments of its constructor.
_ARGUMENTS: dict[type, tuple[str, ...]] = {
    Scalar: ("name",),
    types.Array: ("dtype", "ndim", "layout", "readonly"),
    types.CPointer: ("dtype",),
    types.DictType: ("key_type", "value_type"),
    types.List: ("dtype",),
    types.ListType: ("item_type",),
    types.NoneType: (),
    types.Optional: ("type",),
    types.Set: ("dtype",),
    types.Tuple: ("types",),
    types.UniTuple: ("dtype", "count"),
    types.UnicodeType: (),
    UnionType: (),
}


def rebuild_type(_make: Any, arguments: tuple[Any, ...], state: dict[str, Any]) -> Any:
    cls, state = arguments[0], state | {"readonly": not state.get("mutable", True)}
    for base in cls.__mro__:
        if base in _ARGUMENTS:
            return cls(*(state[name] for name in _ARGUMENTS[base]))
    raise pickle.UnpicklingError(f"hotloop cannot load the type {state['name']} of Numba's")
