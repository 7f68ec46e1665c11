"""Finds out how a build system will compile a C file, so that its headers are read in that way."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

#: Programs that only run the compiler which follows them.
_LAUNCHERS = {"ccache", "sccache", "distcc"}
#: Options whose value is a path, which may be relative to the command's folder.
_PATH_OPTIONS = ("-I", "-isystem", "-iquote", "-idirafter", "-include", "-imacros")
#: Options that say what to write, with how many words follow each.
_OUTPUT_OPTIONS = {
    "-c": 0,
    "-MD": 0,
    "-MMD": 0,
    "-MP": 0,
    "-g": 0,
    "-o": 1,
    "-MF": 1,
    "-MQ": 1,
    "-MT": 1,
}


def command_for(c_file: Path) -> list[str]:
    """The compiler and its flags, from the build folder that `c_file` is in, if it is in one."""
    c_file = Path(os.path.abspath(c_file))
    for folder in dict.fromkeys([*c_file.parents, Path.cwd()]):
        for entry in _entries(folder, c_file.name):
            start = Path(entry["directory"])
            words = entry.get("arguments") or shlex.split(entry["command"])
            if (
                os.path.realpath(start / entry["file"]) == os.path.realpath(c_file)
                and "-c" in words
            ):
                return list(_flags(words, start, entry["file"]))
    return []


def _entries(folder: Path, name: str) -> list[Any]:
    """meson always writes the database, and CMake on request. Ninja can make it for either."""
    if (database := folder / "compile_commands.json").is_file():
        text = database.read_bytes()
    elif (folder / "build.ninja").is_file() and (ninja := shutil.which("ninja")):
        command = [ninja, "-C", str(folder), "-t", "compdb"]
        text = subprocess.run(command, capture_output=True, check=False).stdout
    else:
        return []
    return [entry for entry in json.loads(text or "[]") if entry["file"].endswith(name)]


def _flags(command: list[str], start: Path, source: str) -> Iterator[str]:
    words = iter(command[Path(command[0]).name in _LAUNCHERS :])
    for word in words:
        option = next((it for it in _PATH_OPTIONS if word.startswith(it)), None)
        if word in _OUTPUT_OPTIONS:
            for _ in range(_OUTPUT_OPTIONS[word]):
                next(words, None)
        elif option:
            yield option
            yield os.path.normpath(start / (word.removeprefix(option) or next(words, "")))
        elif word != source and not word.startswith("-fdiagnostics-color"):
            yield word
