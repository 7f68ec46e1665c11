"""Rewrites the two lists of the prelude's names: its index, and the list in docs/names.md.

With the index, looking a name up imports only the module that defines it. `--check` changes
nothing, and exits with status 1 if either list is out of date.
"""

from __future__ import annotations

import ast
import sys
import textwrap
from collections import defaultdict
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
PRELUDE = ROOT / "python" / "hotloop" / "_prelude"
PAGE = ROOT / "docs" / "names.md"
MARKER = "<!-- Written by tools/prelude_index.py from here on. -->\n"


def names_in(path: Path) -> list[str]:
    return sorted(
        ast.literal_eval(argument)
        for function in ast.parse(path.read_text()).body
        if isinstance(function, ast.FunctionDef)
        for decorator in function.decorator_list
        if isinstance(decorator, ast.Call)
        for argument in decorator.args
    )


def index(names_by_module: dict[str, list[str]]) -> str:
    lines = ['"""Which module defines each name. Written by tools/prelude_index.py."""', ""]
    lines += ["# fmt: off", "NAMES_BY_MODULE = {"]
    for module, names in names_by_module.items():
        text = " ".join(f'"{name}",' for name in names)
        lines += [
            f'    "{module}": (',
            *(" " * 8 + line for line in textwrap.wrap(text, 92)),
            "    ),",
        ]
    return "\n".join([*lines, "}", "# fmt: on", ""])


def listing(names: list[str]) -> str:
    members = defaultdict(list)
    for name in sorted(names):
        owner, _, member = name.rpartition(".")
        if isinstance(vars(np).get(owner.removeprefix("numpy.")), np.ufunc):
            owner, member = "numpy", name.removeprefix("numpy.")
        # The names in `complex` stand for NumPy's functions of complex numbers.
        if not member.startswith("_") and owner != "complex":
            members[owner].append(member)
    return "".join(
        f"\n### {owner}\n\n" + "".join(f"- `{owner}.{name}`\n" for name in row)
        for owner, row in sorted(members.items(), key=lambda it: it[0].lower())
    )


def main() -> int:
    names_by_module = {
        ".".join(path.relative_to(PRELUDE).with_suffix("").parts): names
        for path in sorted(PRELUDE.rglob("*.py"))
        if (names := names_in(path))
    }
    everything = [name for names in names_by_module.values() for name in names]
    if repeated := {name for name in everything if everything.count(name) > 1}:
        sys.exit(f"defined twice: {', '.join(sorted(repeated))}")
    introduction = PAGE.read_text().partition(MARKER)[0]
    wanted = {
        PRELUDE / "index.py": index(names_by_module),
        PAGE: introduction + MARKER + listing(everything),
    }
    if "--check" in sys.argv:
        return int(any(path.read_text() != text for path, text in wanted.items()))
    for path, text in wanted.items():
        path.write_text(text)
    return 0


if __name__ == "__main__":
    sys.exit(main())
