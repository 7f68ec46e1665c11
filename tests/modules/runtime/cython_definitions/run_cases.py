"""Runs the cases with whichever build is importable, and prints each outcome as a line of JSON."""

import importlib
import itertools
import json
import operator
from pathlib import Path

import numpy as np
from cython_modules.run_cases import attempt, outcome, read_cases

CASES = read_cases(Path(__file__).with_name("cases.txt"))
MODULES = ["corners", "special", "typed", "older"]
LIBRARIES = [
    "abc",
    "asyncio",
    "copy",
    "dataclasses",
    "enum",
    "functools",
    "hashlib",
    "inspect",
    "operator",
    "pickle",
]


def result(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


def tried(function, *values):
    return [result(function, value) for value in values]


def asked(expression, *classes):
    """The result and the methods called, for each pair of operands that answer or that decline."""
    calls, rows = importlib.import_module("special").calls, []
    for left, right, declines in itertools.product(classes, classes, [False, True]):
        calls.clear()
        value = result(
            eval, expression, {"a": left(declines), "b": right(declines), "operator": operator}
        )
        rows.append((left.__name__, right.__name__, declines, value, calls[:]))
    return rows


def main():
    names = {"np": np, "attempt": attempt, "tried": tried, "asked": asked}
    names |= {name: importlib.import_module(name) for name in LIBRARIES + MODULES}
    for name in MODULES:
        names |= {key: value for key, value in vars(names[name]).items() if key[0] != "_"}
    for case in CASES:
        print(json.dumps(outcome(case, dict(names))), flush=True)


if __name__ == "__main__":
    main()
