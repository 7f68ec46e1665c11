"""`python -m conformance.decompiling [PYTHON...]`: how many functions of the libraries written for
Numba can be recovered from their bytecode, under this interpreter or each of those named.

A function counts as recovered if its decompiled text compiles to the same code. The libraries are
compiled and not imported, so the interpreters need nothing installed. It exits with 1 if a jitted
function is not recovered.
"""

from __future__ import annotations

import argparse
import ast
import re
import runpy
import subprocess
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from types import CodeType

from conformance import packages

#: Found in the decorators that compile a function, and in the libraries' own aliases of them.
_COMPILES = re.compile(r"jit|vectorize|cfunc|stencil|\bnd(agg|red|fill|move|mat)|groupnd")
_FUZZER = Path(__file__).parents[1] / "tools" / "fuzz_decompiler.py"
_LIBRARIES = "datashader galois librosa pynndescent resampy sparse stumpy umap"


def _jitted(path: Path) -> Iterator[CodeType]:
    """Yield the code of each function that is jitted, or that an overload gives."""
    tree, wanted = ast.parse(path.read_bytes()), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            decorators = " ".join(map(ast.unparse, node.decorator_list))
            chosen: list[ast.AST] = [node] if _COMPILES.search(decorators) else []
            if re.search(r"overload\w*\(", decorators):
                chosen = [inner for statement in node.body for inner in ast.walk(statement)]
            for it in chosen:
                if isinstance(it, ast.FunctionDef):
                    wanted.add(
                        (it.name, (it.decorator_list[0] if it.decorator_list else it).lineno)
                    )
    pending = [compile(tree, path, "exec", dont_inherit=True)] if wanted else []
    for code in pending:
        pending += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        if (code.co_name, code.co_firstlineno) in wanted:
            yield code


def _measure(folders: list[Path]) -> bool:
    decompiler = runpy.run_path(str(_FUZZER))["load_decompiler"]()
    tried, refused = Counter[str](), Counter[str]()
    warnings.simplefilter("ignore")
    for folder in folders:
        for path in sorted(folder.rglob("*.py")):
            for code in _jitted(path) if re.search(rb"numba|jit", path.read_bytes()) else ():
                tried[folder.name] += 1
                try:
                    decompiler.decompile(code)
                except decompiler.Unrecoverable as error:
                    refused[folder.name] += 1
                    print(f"  {path}:{error.line or code.co_firstlineno}: {code.co_name}: {error}")
    shares = ", ".join(f"{name} {count - refused[name]}/{count}" for name, count in tried.items())
    total = f"{tried.total() - refused.total()} of {tried.total()}"
    print(f"Python {sys.version.split()[0]}: {total} recovered ({shares})", flush=True)
    return not refused


def _folders() -> list[Path]:
    shared = [packages.numba_libraries() / name for name in _LIBRARIES.split()]
    return [*shared, packages.numbagg() / "numbagg", packages.quantecon() / "quantecon"]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m conformance.decompiling", description=__doc__)
    parser.add_argument("pythons", nargs="*", metavar="PYTHON")
    parser.add_argument("--folders", nargs="+", type=Path, help="other packages, in their place")
    options = parser.parse_args()
    folders = options.folders or _folders()
    if not options.pythons:
        return int(not _measure(folders))
    arguments = ["-m", "conformance.decompiling", "--folders", *folders]
    return max(subprocess.call([python, *arguments]) != 0 for python in options.pythons)


if __name__ == "__main__":
    sys.exit(main())
