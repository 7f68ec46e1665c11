"""Cuts the wrappers out of clang's LLVM text for a shim, so that a module can inline them.

The shim itself is built by the user's compiler, and is always loaded. So whatever has an identity
must stay there, and the copy may only refer to it. Each function and variable has one of three
fates.

- It is *copied* if it is a function that is only called, or a constant with no name in C, such as
  a string literal.
- It is otherwise *shared*: the copy declares it, and the shim gives its address. That also serves
  a function that is large, or that cannot be copied.
- It is *lost* if the shim cannot name it either, as with a `static` variable of a function. No
  function that names it is then copied.

The text must not have been optimised, since an optimiser changes the layout of `static` variables.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from hotloop._cython.shim.ordering import order_dependent

#: A longer function is worth neither inlining nor compiling again with each build of the module.
_MOST_LINES = 450

_NAME = r'@("[^"]*"|[-\w$.]+)'
_ENTITY = re.compile(r"^(?:define .*?\n}|declare [^\n]*|@[^\n]*)$", re.M | re.S)
_REFERENCE = re.compile(rf'c"[^"]*"|{_NAME}(\()?')
_CONTEXT = re.compile(r"^(?:target |%|attributes |!\d).*$", re.M)
_LINKAGE = re.compile(
    r"\b(?:private|internal|available_externally|(?:linkonce|weak)(?:_odr)?|extern_weak|common"
    r"|external|dso_local|hidden|protected) "
)
_VARIABLE = re.compile(r"(?P<words>.*?)\b(?P<kind>global|constant) (?P<rest>.*)")
_PLACEMENT = re.compile(r',? (?:comdat(?:\([^)]*\))?|section "[^"]*")')
_SIGNATURE = re.compile(r"\w+ (.*?\)(?: (?:local_)?unnamed_addr)?(?: #\d+|$))")
#: Handlers need tables for unwinding, which a module lacks, and these wide or short numbers need
#: the compiler's own library. Compilers differ over the rest: a float that no integer can hold, and
#: arithmetic that may be fused or reordered.
_UNPORTABLE = re.compile(
    r"\b(?:personality|blockaddress|[su](?:div|rem) i128|[su]itofp i128|fp128|half|bfloat"
    r"|fpto[su]i|llvm\.(?:fmuladd|powi)|fast|reassoc|contract|arcp|afn|nnan|ninf|nsz)\b"
)
_SHIFT = re.compile(r"^( *%([\w.]+) = (?:shl|[al]shr)[a-z ]* i(32|64) [^,]+), (%[\w.]+)", re.M)


class Shared(NamedTuple):
    name: str
    is_function: bool
    #: Only the shim's own C file can name it.
    is_static: bool


class Extract(NamedTuple):
    text: str
    shared: list[Shared]


@dataclass(frozen=True)
class _Entity:
    """A function or a variable of the text."""

    name: str
    text: str
    #: The words that say where it is visible.
    linkage: frozenset[str]
    #: What it names, with whether that is only to call it.
    references: frozenset[tuple[str, bool]]

    @classmethod
    def parse(cls, text: str) -> _Entity:
        own, *others = (it for it in _REFERENCE.finditer(text) if it[1])
        head = text[: own.start()] or text[own.end() :].partition('"')[0]
        linkage = frozenset(map(str.strip, _LINKAGE.findall(head)))
        return cls(own[1], text, linkage, frozenset((it[1], bool(it[2])) for it in others))

    @property
    def is_function(self) -> bool:
        return not self.text.startswith("@")

    @property
    def is_static(self) -> bool:
        return bool(self.linkage & {"private", "internal"})

    @property
    def is_plain_constant(self) -> bool:
        """Whether it is a constant that holds no address."""
        parts = _VARIABLE.match(self.text.partition(" = ")[2])
        is_defined = not self.linkage & {"external", "extern_weak", "weak"}
        return is_defined and not self.references and bool(parts and parts["kind"] == "constant")

    def as_copy(self, *, is_wrapper: bool) -> str:
        if not self.is_function:
            return self.text
        head, _, body = self.text.partition("\n")
        head = _PLACEMENT.sub("", _LINKAGE.sub("", head.removeprefix("define ")))
        body = _SHIFT.sub(_with_masked_count, body)
        return f"define {'' if is_wrapper else 'internal '}{head}\n{body}"

    def as_declaration(self) -> str | None:
        if self.is_function:
            signature = _SIGNATURE.match(_LINKAGE.sub("", self.text.partition("\n")[0]))
            return signature and f"declare {signature[1]}"
        parts = _VARIABLE.match(self.text.partition(" = ")[2])
        if parts is None or re.search("thread_local|alias|ifunc", parts["words"]):
            return None
        if self.is_plain_constant and "comdat" not in self.text:
            # Its value can still be folded.
            return f"@{self.name} = available_externally constant {parts['rest']}"
        # The two compilers may align it differently.
        return f"@{self.name} = external global {_leading_type(parts['rest'])}, align 1"


def _with_masked_count(shift: re.Match[str]) -> str:
    """LLVM leaves a long shift undefined, whereas the processor masks its count."""
    start, result, bits, count = shift.groups()
    return f"  %count.{result} = and i{bits} {count}, {int(bits) - 1}\n{start}, %count.{result}"


def _leading_type(text: str) -> str:
    depth = 0
    for at, letter in enumerate(text):
        depth += (letter in "([{<") - (letter in ")]}>")
        is_quoted = text.count('"', 0, at) % 2
        if depth == 0 and letter in " ," and not is_quoted and text[at + 1 : at + 2] != "(":
            return text[:at]
    return text


class _Fates:
    """`is_linked` says whether the shim has, or has found, an external symbol."""

    def __init__(self, entities: dict[str, _Entity], is_linked: Callable[[str], bool]) -> None:
        self._entities, self._is_linked = entities, is_linked
        references = (it for entity in entities.values() for it in entity.references)
        self._addressed = {name for name, is_call in references if not is_call}
        self.copied = {name for name, entity in entities.items() if self._may_be_copied(entity)}
        texts = {name: it.text for name, it in entities.items() if it.text.startswith("define")}
        self.copied -= order_dependent(texts)
        while lost := set(filter(self._names_what_is_lost, self.copied)):
            self.copied -= lost

    def _can_be_shared(self, entity: _Entity) -> bool:
        if entity.as_declaration() is None or "extern_weak" in entity.linkage:
            return False
        if entity.is_static:
            return entity.name.isidentifier() and not entity.name.startswith("_Z")
        return entity.name.startswith("llvm.") or self._is_linked(entity.name)

    def _may_be_copied(self, entity: _Entity) -> bool:
        if not entity.is_function:
            return entity.is_static and entity.is_plain_constant and not self._can_be_shared(entity)
        if entity.text.startswith("declare") or "weak" in entity.linkage:
            return False
        if entity.name in self._addressed or _UNPORTABLE.search(entity.text):
            return False
        return entity.text.count("\n") <= _MOST_LINES or not self._can_be_shared(entity)

    def _names_what_is_lost(self, name: str) -> bool:
        others = (it for it in self._named_by(name) if it.name not in self.copied)
        return not all(map(self._can_be_shared, others))

    def _named_by(self, name: str) -> Iterator[_Entity]:
        # Assembly can have words that only look like names.
        names = sorted({it for it, _ in self._entities[name].references})
        return (self._entities[it] for it in names if it in self._entities)

    def reached_from(self, roots: list[str]) -> list[_Entity]:
        reached = {name: self._entities[name] for name in roots}
        for name in (pending := list(roots)):
            for entity in self._named_by(name) if name in self.copied else ():
                if entity.name not in reached:
                    reached[entity.name] = entity
                    pending.append(entity.name)
        return list(reached.values())


def extract(
    text: str, wrappers: Collection[str], is_linked: Callable[[str], bool]
) -> Extract | None:
    """The wrappers that can be copied, with all that they need. `None` if none can."""
    entities = {it.name: it for it in map(_Entity.parse, _ENTITY.findall(text))}
    fates = _Fates(entities, is_linked)
    if not (roots := sorted(fates.copied.intersection(wrappers))):
        return None
    lines, shared = _CONTEXT.findall(text), []
    for entity in fates.reached_from(roots):
        if entity.name in fates.copied:
            lines.append(entity.as_copy(is_wrapper=entity.name in wrappers))
        else:
            lines.append(entity.as_declaration())
            shared.append(Shared(entity.name, entity.is_function, entity.is_static))
    return Extract("\n".join([*lines, ""]), shared)
