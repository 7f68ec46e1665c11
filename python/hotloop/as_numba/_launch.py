"""`hotloop run`: replaces this process with a Python in which `import numba` gives hotloop.

Python itself then reads the command line, so `sys.argv`, `__main__`, tracebacks, signals and the
exit status are all as they are without hotloop.
"""

from __future__ import annotations

import os
import sys

FOLDER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "_path")

USAGE = """\
usage: hotloop run [PYTHON'S OPTIONS] (SCRIPT | -m MODULE | -c CODE) [ARGUMENT...]

Runs Python with `import numba` giving hotloop, in child processes too."""


def python_path() -> str:
    """Return `PYTHONPATH` with the folder that has the hook first."""
    given = os.environ.get("PYTHONPATH")
    others = [it for it in given.split(os.pathsep) if it != FOLDER] if given else []
    return os.pathsep.join([FOLDER, *others])


def run(arguments: list[str]) -> int:
    """Become `python ARGUMENTS`. It returns an exit status only if it does not."""
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    if not arguments:
        print(USAGE, file=sys.stderr)
        return 2
    if isolating := _flags(arguments) & {"E", "I", "S"}:
        print(
            f"hotloop: with -{min(isolating)} Python would import Numba itself; "
            "drop it, or call hotloop.as_numba.install() in the program",
            file=sys.stderr,
        )
        return 2
    environment = os.environ | {"PYTHONPATH": python_path()}
    os.execve(sys.executable, [sys.executable, *arguments], environment)


def _flags(arguments: list[str]) -> set[str]:
    """Return the letters of the options that Python itself would read, and that take no value."""
    flags: set[str] = set()
    remaining = iter(arguments)
    for argument in remaining:
        if argument == "--check-hash-based-pycs":
            next(remaining, None)
            continue
        if argument in ("-", "--") or not argument.startswith("-"):
            break
        for position, letter in enumerate(argument[1:], 2):
            if letter in "cm":
                return flags
            if letter in "WX":
                if position == len(argument):
                    next(remaining, None)
                break
            flags.add(letter)
    return flags
