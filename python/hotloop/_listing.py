"""The annotated view: each line of the source, marked by what it became, over its assembly."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from typing import Any

_OWN_FOLDER = os.path.dirname(__file__) + os.sep

#: The label and the meaning of each mark. The first of a line's marks gives it its colour.
_MARKS = {
    "object": ("objects", "It works on Python objects."),
    "gil": ("GIL", "It takes or releases the GIL."),
    "allocation": ("allocates", "It allocates memory."),
    "scalar": ("scalar", "This loop stays out of vector lanes."),
    "lanes": ("lanes", "It runs in vector lanes."),
    "threads": ("threads", "It can run on several threads."),
}

_STYLE = """<style>
.hotloop { font: 13px/1.5 ui-monospace, Menlo, Consolas, monospace; color: #1f2328;
  background: #fff; padding: 8px 12px; text-align: left; }
.hotloop h2 { font: 600 15px/1.5 system-ui, sans-serif; margin: 14px 0 4px; }
.hotloop p { font: 13px/2 system-ui, sans-serif; margin: 4px 0; }
.hotloop .key { margin-right: 14px; white-space: nowrap; }
.hotloop .line { display: flex; list-style: none; background: var(--tint, none); }
.hotloop summary { cursor: pointer; }
.hotloop summary::-webkit-details-marker { display: none; }
.hotloop .number { flex: none; width: 7ch; padding-right: 1ch; text-align: right; color: #656d76;
  user-select: none; }
.hotloop .number::after { content: " "; white-space: pre; }
.hotloop summary .number::after { content: "+"; }
.hotloop details[open] .number::after { content: "-"; }
.hotloop .text { flex: 1; white-space: pre-wrap; overflow-wrap: anywhere; }
.hotloop .marks { max-width: 45%; text-align: right; }
.hotloop .mark { font: 12px system-ui, sans-serif; margin-left: 4px; padding: 1px 6px;
  border-radius: 8px; color: #fff; background: var(--ink); }
.hotloop pre { margin: 2px 0 4px 8ch; padding: 4px 8px; max-height: 24em; overflow: auto;
  font: inherit; color: inherit; background: #f3f4f6; }
.hotloop .object { --ink: #8a6100; --tint: #fff3bf; }
.hotloop .gil { --ink: #b42318; --tint: #ffe3e0; }
.hotloop .allocation { --ink: #b54708; --tint: #ffead5; }
.hotloop .scalar { --ink: #57606a; --tint: #eaeef2; }
.hotloop .lanes { --ink: #1a7f37; --tint: #dafbe1; }
.hotloop .threads { --ink: #0969da; --tint: #ddf4ff; }
</style>"""


@dataclass
class _Line:
    #: Each with its reason, if it has one.
    marks: dict[str, str] = field(default_factory=dict)
    assembly: list[str] = field(default_factory=list)


class Listing:
    """What the lines of some source files became."""

    def __init__(self) -> None:
        self._texts: dict[str, list[tuple[int, str]]] = {}
        self._lines: dict[str, dict[int, _Line]] = {}
        #: For each file, the first and the last line with code of each function.
        self._extents: dict[str, dict[str, tuple[int, int]]] = {}

    def add(self, program: Mapping[str, Any]) -> None:
        """Take in what the compiler says of one program."""
        files = [name for name, _ in program["files"]]
        self._texts.update(program["files"])
        # The code of the library counts as the line that calls it.
        lines: list[_Line | None] = []
        for function, file, number, caller in program["positions"]:
            if files[file].startswith(_OWN_FOLDER):
                lines.append(None if caller is None else lines[caller])
                continue
            lines.append(self._line(files[file], number))
            extents = self._extents.setdefault(files[file], {})
            first, last = extents.get(function, (number, number))
            extents[function] = min(first, number), max(last, number)
        for position, mark in program["marks"]:
            if line := lines[position]:
                line.marks[mark] = ""
        for file, number, reason in program["scalar_loops"]:
            self.mark(files[file], number, "scalar", reason)
        for position, instructions in _runs(program["assembly"]):
            if line := lines[position]:
                line.assembly += instructions

    def mark(self, file: str, number: int, mark: str, reason: str = "") -> None:
        if not file.startswith(_OWN_FOLDER):
            self._line(file, number).marks[mark] = reason

    def _line(self, file: str, number: int) -> _Line:
        return self._lines.setdefault(file, {}).setdefault(number, _Line())

    def fragment(self, whole_file: str | None = None) -> str:
        """Return HTML for a page. Of a Python file other than `whole_file`, it shows only the
        functions that have code."""
        keys = (
            f'<span class="key">{_mark(name, "")} {meaning}</span> '
            for name, (_, meaning) in _MARKS.items()
        )
        parts = [_STYLE, f"<p>{''.join(keys)}</p><p>Click a line with + to see its assembly.</p>"]
        for file in dict.fromkeys(filter(None, [whole_file, *self._lines])):
            text = self._texts[file]
            if file != whole_file:
                text = _functions(text, self._extents.get(file, {}).values()) or text
            lines = self._lines.get(file, {})
            parts.append(f"<h2>{escape(os.path.basename(file))}</h2>")
            parts += (_row(number, it, lines.get(number, _Line())) for number, it in text)
        return '<div class="hotloop">{}</div>'.format("\n".join(parts))

    def page(self, title: str, whole_file: str | None = None) -> str:
        return (
            f'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
            f"<title>{escape(title)}</title></head>\n"
            f"<body>{self.fragment(whole_file)}</body></html>\n"
        )


def _runs(assembly: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each stretch of instructions and labels, with the number of its position."""
    position = None
    for text in assembly.splitlines():
        if found := re.match(r"\s*\.loc\s+\d+\s+(\d+)", text):
            # Line zero is code that LLVM has merged from several places.
            position = int(found[1]) - 1 if found[1] != "0" else position
        elif text.lstrip().startswith(".cfi_endproc"):
            position = None
        elif position is not None and re.match(r"\.LBB|\s+[a-z]", text):
            yield position, [text.expandtabs(8)]


def _functions(
    text: Sequence[tuple[int, str]], extents: Iterable[tuple[int, int]]
) -> list[tuple[int, str]]:
    """Return the lines of these functions, each from its `def`. A snippet has none."""
    definitions = [number for number, line in text if line.lstrip().startswith("def ")]
    if not definitions:
        return []
    ranges = [
        range(max((it for it in definitions if it <= first), default=first), last + 1)
        for first, last in extents
    ]
    return [line for line in text if any(line[0] in each for each in ranges)]


def _mark(name: str, reason: str) -> str:
    label = _MARKS[name][0] + (f": {reason}" if reason else "")
    return f'<span class="mark {name}">{escape(label)}</span>'


def _row(number: int, text: str, line: _Line) -> str:
    names = [name for name in _MARKS if name in line.marks]
    marks = "".join(_mark(name, line.marks[name]) for name in names)
    classes = " ".join(["line", *names[:1]])
    cells = (
        f'<span class="number">{number}</span><span class="text">{escape(text)}</span>'
        f'<span class="marks">{marks}</span>'
    )
    if not line.assembly:
        return f'<div class="{classes}">{cells}</div>'
    assembly = escape("\n".join(line.assembly))
    return f'<details><summary class="{classes}">{cells}</summary><pre>{assembly}</pre></details>'
