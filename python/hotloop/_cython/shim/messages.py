"""Reads the messages of gcc, clang and the linkers, and finds what each is about."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

#: The longest reason that is passed on.
_MOST_LETTERS = 240

_ERROR = re.compile(r"(?:(?P<place>.*?): )?(?:fatal )?error: (?P<text>.*)")
_NOTE = re.compile(r".*?: note: (?P<text>.*)")
_LABEL = re.compile(r"<(?P<kind>block|piece) (?P<index>\d+)>")
_MISSING_HEADER = re.compile(r"(.*): No such file or directory|'(.*)' file not found")
_MISSING_LIBRARY = re.compile(
    r"(?:cannot find|unable to find library|library not found:) -l([^\s:]+)"
)
_UNDEFINED = re.compile(r"undefined (?:reference to [`']|symbol: )([^'\n]+)")
_IN_FUNCTION = re.compile(r"in function [`'](\w+)'")

#: What the compiler says of a wrapper, what that means for its declaration, and the remedy.
_CONTRADICTIONS = [
    (
        re.compile("lvalue required|not assignable|lvalue casts|address of an rvalue"),
        "it is a macro that needs a C variable where it has only a value",
        "give it a C variable, a field or an element",
    ),
    (
        re.compile("setjmp|address of local|stack memory|va_start"),
        "it works only within its caller's frame",
        "put it, and the code that depends on it, in a function in verbatim C",
    ),
    (re.compile(""), "its header does not define it as it is declared", None),
]

_TRUST = "If its declarations are exact, `--trust-declarations` builds the module without it"


class ShimError(Exception):
    """The front end reports it at its block, at its piece's declaration, or at its setting."""

    def __init__(
        self,
        message: str,
        notes: Sequence[str] = (),
        help: str | None = None,
        *,
        block: int | None = None,
        piece: int | None = None,
        setting: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message, self.notes, self.help = message, list(notes), help
        self.block, self.piece = block, piece
        #: A word that a `# distutils:` comment may have.
        self.setting = setting


@dataclass
class Complaint:
    """One error of the compiler."""

    text: str
    #: The file and the line, unless they are the shim's own.
    place: str | None
    #: Its own line, its notes, and then the lines that led up to it.
    lines: list[str] = field(default_factory=list)

    def culprit(self, kind: str) -> int | None:
        """The position of the block or the piece that it is about."""
        labels = (label for line in self.lines for label in _LABEL.finditer(line))
        return next((int(it["index"]) for it in labels if it["kind"] == kind), None)

    def as_error(self, what: str) -> ShimError:
        """`what` names the C that was being compiled."""
        block = self.culprit("block")
        if missing := _MISSING_HEADER.fullmatch(self.text):
            name = missing[1] or missing[2]
            remedy = "install the development package that has it, or add its folder with -I"
            if name == "Python.h":
                remedy = "install Python's headers, as with `apt install python3-dev`"
            notes = [f"{self.place} includes it"] if self.place else []
            message = f"cannot find the header `{name}`"
            return ShimError(message, notes, f"{remedy}. {_TRUST}", block=block)
        note = ": ".join(filter(None, [self.place, self.text]))
        return ShimError(f"the C compiler rejects {what}", [note], block=block)


def label(kind: str, index: int) -> str:
    """The line of C after which the compiler's messages name this block or piece."""
    return f'#line 1 "<{kind} {index}>"'


def complaints(output: str) -> list[Complaint]:
    found: list[Complaint] = []
    context: list[str] = []
    notes: list[str] = []
    groups = []
    for line in output.splitlines():
        is_excerpt = line.startswith(" ") and not line.lstrip().startswith(
            ("from ", "inlined from")
        )
        if is_excerpt:
            continue
        if error := _ERROR.fullmatch(line):
            text = re.sub(r" \[-W[^]]*\]$", "", error["text"])[:_MOST_LETTERS]
            place = error["place"] if error["place"] and not _LABEL.search(error["place"]) else None
            found.append(Complaint(text, place, notes := [line]))
            groups.append(context)
            context = []
        elif _NOTE.fullmatch(line):
            notes.append(line)
            context = []
        elif ": warning: " in line:
            notes, context = [], []
        else:
            context.append(line)
    for complaint, before in zip(found, groups, strict=True):
        complaint.lines += before
    return found


def failure_of(output: str, what: str) -> ShimError:
    """The error for a run of the compiler that has failed."""
    if found := complaints(output):
        return found[0].as_error(what)
    return ShimError(f"the C compiler fails on {what}", _last_lines(output))


def contradiction(piece: int, reason: str) -> ShimError:
    """The error for a wrapper that the compiler rejects."""
    _, message, remedy = next(it for it in _CONTRADICTIONS if it[0].search(reason))
    return ShimError(message, [f"the C compiler says: {reason}"], remedy, piece=piece)


def no_compiler(name: str, reason: str) -> ShimError:
    return ShimError(
        "a C compiler must read the header of this declaration, and there is none",
        [f"`{name}`: {reason}"],
        f"install gcc or clang, as with `apt install gcc`, or name one in CC. {_TRUST}",
    )


def failure_to_link(output: str) -> ShimError:
    if missing := _MISSING_LIBRARY.search(output):
        remedy = "install its development package, or add its folder with -L"
        message = f"cannot find the library `lib{missing[1]}`"
        return ShimError(message, help=remedy, setting=missing[1])
    return ShimError("the module's C code cannot be linked", _last_lines(output))


def undefined_symbols(output: str) -> Iterator[tuple[str, str | None]]:
    """Each symbol that the linker has not found, with a function that uses it."""
    function = None
    for line in output.splitlines():
        if named := _IN_FUNCTION.search(line):
            function = named[1]
        if symbol := _UNDEFINED.search(line):
            yield symbol[1].strip(), function


def _last_lines(output: str) -> list[str]:
    lines = [it for it in output.splitlines() if it.strip() and not it.startswith("collect2:")]
    return [line[:_MOST_LETTERS] for line in lines[-3:]]
