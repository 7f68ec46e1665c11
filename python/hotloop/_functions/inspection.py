"""A function's compiled variants, in the forms in which Numba's dispatchers show theirs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from hotloop import types
from hotloop._explain import Explanation
from hotloop._functions.definition import Definition

if TYPE_CHECKING:
    from hotloop._functions.dispatcher import Dispatcher

Arguments = tuple[types.Type, ...]


class Variant:
    """A function, compiled for one signature."""

    objectmode = False

    def __init__(self, dispatcher: Dispatcher, signature: types.Signature) -> None:
        self._dispatcher, self.signature = dispatcher, signature

    @cached_property
    def entry_point(self) -> Dispatcher:
        """A function that runs this variant's code, and converts its arguments to do so."""
        whole = self._dispatcher._definition
        definition = Definition(whole.function, [self.signature], whole.options)
        definition.snapshots = whole.snapshots
        entry_point = type(self._dispatcher)(definition)
        entry_point._kept = self._dispatcher._kept
        entry_point._share_code(self._dispatcher)
        return entry_point

    def explanation(self) -> Explanation:
        """What `explain` says of a call that runs this variant's optimised code."""
        report = self._dispatcher._explain_signature(self.signature)
        return Explanation(self._dispatcher.__name__, [report])


class Variants(Mapping[Arguments, Variant]):
    """A function's variants by the types of their arguments. Looking one up compiles it."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher

    def __iter__(self) -> Iterator[Arguments]:
        return iter(self._dispatcher.signatures)

    def __len__(self) -> int:
        return len(self._dispatcher.signatures)

    def __getitem__(self, arguments: Arguments) -> Variant:
        for given in self._dispatcher._definition.signatures:
            if given.args == arguments:
                self._dispatcher._compile(given)
        holder, result = self._dispatcher._variants()[arguments]
        return Variant(holder, types.Signature(result, arguments))

    def explained(self, signature: Any, view: Callable[[Explanation], str]) -> Any:
        """Return a view of one variant's explanation, or with no signature a dict of them all."""
        if signature is None:
            return {arguments: view(variant.explanation()) for arguments, variant in self.items()}
        return view(self[types.parse_signature(signature).args].explanation())

    def show(self, signature: Any, view: Callable[[Explanation], str], file: Any = None) -> None:
        views = self.explained(signature, view)
        print(*(views.values() if signature is None else [views]), sep="\n\n", file=file)
