"""A plugin for coverage.py, which reports the lines of modules that are built with `linetrace`.

Name it in coverage.py's settings, as ``plugins = hotloop.coverage``.
"""

from __future__ import annotations

import os
import tokenize
from typing import Any

from coverage import CoveragePlugin, FileReporter, FileTracer
from coverage.exceptions import NotPython

from hotloop import CompileError, _hotloop

__all__ = ["coverage_init"]


class _Tracer(FileTracer):
    def __init__(self, path: str) -> None:
        self._path = path

    def source_filename(self) -> str:
        return self._path


class _Reporter(FileReporter):
    def source(self) -> str:
        with tokenize.open(self.filename) as file:
            return file.read()

    def lines(self) -> set[int]:
        try:
            return _hotloop.cython_statement_lines(self.filename, self.source())
        except CompileError as error:
            raise NotPython(str(error)) from None


class _Plugin(CoveragePlugin):
    def file_tracer(self, filename: str) -> FileTracer | None:
        is_cython = filename.endswith((".pyx", ".pxd", ".pxi"))
        return _Tracer(filename) if is_cython and os.path.isfile(filename) else None

    def file_reporter(self, filename: str) -> FileReporter:
        return _Reporter(filename)


def coverage_init(registry: Any, options: dict[str, Any]) -> None:
    registry.add_file_tracer(_Plugin())
