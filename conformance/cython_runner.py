"""Which of its test files Cython's own runner builds, and in what forms.

The rules are read from `runtests.py` in Cython's sdist, so they follow its version.
"""

from __future__ import annotations

import importlib.util
import re
import runpy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_SUITES = ["run", "memoryview", "buffers"]
#: A file may end with the messages that Cython should give for it.
_EXPECTED_MESSAGES = re.compile(r"(?m)^_(ERRORS|WARNINGS|PERFORMANCE_HINTS)")


@dataclass(frozen=True)
class Variant:
    """One build of a file."""

    text: bytes
    language_level: str


@dataclass(frozen=True)
class Case:
    source: Path
    mode: str
    tags: frozenset[str]
    variants: Sequence[Variant]

    @property
    def name(self) -> str:
        return f"{self.source.parent.name}/{self.source.name}"

    @property
    def lines_with_errors(self) -> set[int]:
        _, _, expected = self.source.read_text("latin-1").partition("\n_ERRORS")
        return {int(it) for it in re.findall(r"(?m)^(\d+):", expected.partition("\n_WARN")[0])}


def _is_installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def _variants(runner: Mapping[str, Any], source: Path, settings: Any) -> Iterator[Variant]:
    text = source.read_bytes().decode("latin-1")
    if "error" in settings["mode"] or {"warnings", "perf_hints"} & set(settings["tag"]):
        text = _EXPECTED_MESSAGES.split(text)[0]
    for rewrite in settings.get("preparse", ["id"]):
        rewritten = text if rewrite == "id" else runner[rewrite](text)
        for level in "23" if "all_language_levels" in settings["tag"] else "2":
            yield Variant(rewritten.encode("latin-1"), level)


def cases(sources: Path, *, is_cpp: bool = False) -> tuple[list[Case], list[str]]:
    """Return the files that the runner builds here as C, or only as C++, and those it skips."""
    runner = runpy.run_path(str(sources / "runtests.py"))
    needs = runner["EXT_DEP_MODULES"].items()
    excluders = [
        runner["FileListExcluder"](sources / "tests" / "bugs.txt"),
        runner["VersionDependencyExcluder"](runner["VER_DEP_MODULES"]),
        *(runner["string_selector"](it) for it, module in needs if not _is_installed(module)),
        *(runner["TagsSelector"]("tag", tag) for tag, is_out in runner["TAG_EXCLUDERS"] if is_out),
    ]
    built, skipped = [], []
    for suite in _SUITES:
        for source in sorted((sources / "tests" / suite).iterdir()):
            if source.suffix not in (".py", ".pyx"):
                continue
            settings = runner["parse_tags"](str(source))
            if runner["skip_c"](settings) != is_cpp:
                continue
            mode = next(iter(settings["mode"]), "run")
            variants = list(_variants(runner, source, settings))
            case = Case(source, mode, frozenset(settings["tag"]), variants)
            if any(excludes(f"{suite}.{source.stem}", settings) for excludes in excluders):
                skipped.append(case.name)
            else:
                built.append(case)
    return built, skipped
