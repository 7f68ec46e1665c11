"""The result of a kernel's `explain`."""

from __future__ import annotations

import os
from functools import cached_property
from typing import TYPE_CHECKING

from hotloop import _hotloop

if TYPE_CHECKING:
    from hotloop._listing import Listing

#: A sum does its work in lanes. Its other loops run a few times for each block of elements.
_SUMS = os.path.join(os.path.dirname(__file__), "_prelude", "pairwise.py")


class Explanation:
    """What a call would do. ``str()`` is a summary; `ir`, `llvm` and `assembly` hold the code."""

    def __init__(self, name: str, reports: list[_hotloop.Report]) -> None:
        self._name = name
        self._reports = reports

    @cached_property
    def ir(self) -> str:
        """The IR that the tier's back end compiles."""
        return "\n".join(report.ir() for report in self._reports)

    @cached_property
    def llvm(self) -> str:
        """That IR as LLVM's text, before LLVM has optimised it."""
        return "\n".join(report.llvm() for report in self._reports)

    @cached_property
    def assembly(self) -> str:
        """The machine code of the tier that the call would run."""
        return "\n".join(report.assembly() for report in self._reports)

    @cached_property
    def html(self) -> str:
        """A page that marks each line by what it becomes in the optimized tier."""
        return self._listing.page(self._name)

    def _repr_html_(self) -> str:
        from html import escape

        return f"<pre>{escape(str(self))}</pre>{self._listing.fragment()}"

    @cached_property
    def _listing(self) -> Listing:
        from hotloop._listing import Listing

        listing = Listing()
        for report in self._reports:
            listing.add(report.listing())
        return listing

    def __str__(self) -> str:
        if not self._reports:
            return f"{self._name}: nothing to compute"
        types = ", ".join(f"{name}: {dtype}" for name, dtype in self._reports[0].types)
        lines = [f"{self._name}({types})"]
        for number, report in enumerate(self._reports, 1):
            if len(self._reports) > 1:
                lines.append(f"stage {number} of {len(self._reports)}")
            lines += (f"  {line}" for line in _describe(report))
        return "\n".join(lines)

    __repr__ = __str__


def _describe(report: _hotloop.Report) -> list[str]:
    (isa, bits), (lanes, interleave) = report.isa, report.width
    width = f"{lanes} lanes ({isa}, {bits} bits)" if lanes > 1 else "1 (scalar)"
    if interleave > 1:
        width += f", {interleave} vectors interleaved"
    if lanes > 1 and not report.is_optimized:
        width += " from the next tier on; this one is scalar"
    return [
        *([f"elements: {report.elements}"] if report.elements else []),
        f"tier: {'optimized (LLVM)' if report.is_optimized else 'baseline (Cranelift)'}",
        f"vector width: {width}",
        f"threads: {report.threads}",
        *(remark for remark in report.nests if _SUMS not in remark),
        *(f"may run in order: {loop}: its iterations can race" for loop in report.racing_loops),
        *(f"left scalar: {loop}" for loop in report.scalar_loops if not loop.startswith(_SUMS)),
    ]
