"""`python -m conformance.cython_declarations [-v] [WORD...]`: the `.pxd` files of Cython and NumPy.

For each name that those ship for `cpython`, `libc`, `posix` and `numpy`, it writes a function that
uses the name, and builds that. A name that fails is left out if Cython and gcc cannot build it
either. Words choose modules. The exit status is 1 if any other name fails.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import Cython
import numpy as np
from Cython.Compiler import Errors, Main, Options

from hotloop import CompileError
from hotloop._cython import module

_INCLUDES = Path(Cython.__file__).with_name("Includes")
_NUMPY = Path(np.__file__).parent
_NUMPY_MODULES = ["numpy", "numpy.random", "numpy.random.bit_generator"]
_NUMPY_MODULES += ["numpy.random.c_distributions"]
_LIBRARIES = {"npyrandom": _NUMPY / "random/lib", "npymath": _NUMPY / "_core/lib"}

#: For each name, the lines of a function's body that uses it.
Uses = dict[str, list[str]]
#: Builds a file, and gives what went wrong, if anything did.
Builder = Callable[[Path], str]


def _modules() -> Iterator[str]:
    for package in "cpython", "libc", "posix":
        files = sorted((_INCLUDES / package).glob("[a-z]*.pxd"))
        yield from (f"{package}.{file.stem}" for file in files)
    yield from _NUMPY_MODULES


def _argument(ty: Any) -> str:
    if ty.is_pyobject:
        return "anything"
    if ty.is_ptr or ty.is_array:
        return "NULL"
    if ty.is_enum or ty.is_struct_or_union:
        return f"(<{getattr(ty, 'typedef_name', None) or ty.name} *>somewhere)[0]"
    return "number"


def _use(name: str, entry: Any) -> list[str]:
    ty = entry.type
    if entry.is_cfunction:
        required = ty.args[: len(ty.args) - ty.optional_arg_count]
        return [f"{name}({', '.join(_argument(it.type) for it in required)})"]
    if not entry.is_type:
        return [f"value = {name}"]
    fields = []
    if (ty.is_extension_type or ty.is_struct_or_union) and ty.scope:
        fields = [f"value{at} = it.{it.name}" for at, it in enumerate(ty.scope.var_entries)]
    if ty.is_pyobject:
        return [f"cdef {name} it = anything", *fields]
    is_sized = ty.is_complete() and not ty.is_cfunction and not ty.is_struct_or_union
    return [f"cdef {name} *it = <{name} *>somewhere", *fields, *[f"sizeof({name})"] * is_sized]


def _uses(name: str) -> Uses:
    """Cython's own compiler says what a module declares."""
    Errors.init_thread()
    folders = [str(_INCLUDES), str(_NUMPY.parent)]
    options = Options.CompilationOptions(include_path=folders, language_level=3)
    context = Main.Context.from_options(options)
    scope = context.find_module(name, need_pxd=True)
    own = {key: it for key, it in scope.entries.items() if it.scope is scope and not it.as_module}
    declared = {key: it for key, it in own.items() if it.pos and not key.startswith("__")}
    return {key: _use(key, it) for key, it in declared.items() if not it.is_pyglobal or it.is_type}


def _failures(name: str, uses: Uses, build: Builder, folder: Path) -> dict[str, str]:
    """The message for each name that does not build. Each takes one line of the file's cimports."""
    failed: dict[str, str] = {}
    while uses:
        owners: list[str] = []
        lines: list[str] = []
        for key, body in uses.items():
            types = re.findall(r"\(<(\w+) \*>", " ".join(body))
            start = f"def use_{key}(anything, int number, size_t somewhere):"
            own = [f"from {name} cimport {', '.join([key, *types])}", start]
            own += [f"    {line}" for line in body]
            lines, owners = lines + own, owners + [key] * len(own)
        (source := folder / "uses.pyx").write_text("\n".join([*lines, ""]))
        if not (message := build(source)):
            break
        blamed: dict[str, str] = {}
        for error in message.split("\n\n"):
            found = [owners[int(it) - 1] for it in re.findall(r"uses\.pyx:(\d+)", error)]
            found += [it for it in re.findall(r"(?:use_|`)(\w+)", error) if it in uses]
            blamed |= dict.fromkeys(found[:1], error)
        if not blamed and len(uses) > 1:
            items, half = [*uses.items()], len(uses) // 2
            for part in items[:half], items[half:]:
                failed |= _failures(name, dict(part), build, folder)
            break
        failed |= blamed or dict.fromkeys(uses, message)
        uses = {key: body for key, body in uses.items() if key not in failed}
    return failed


def _with_hotloop(source: Path) -> str:
    options = module.Options(
        tier="baseline", libraries=[*_LIBRARIES], library_dirs=[*_LIBRARIES.values()]
    )
    try:
        module.build(source, source.stem, options)
    except CompileError as error:
        return str(error)
    return ""


def _with_cython(source: Path) -> str:
    cython = [sys.executable, "-m", "cython", "-3", "--line-directives", source.name]
    gcc = ["gcc", "-fsyntax-only", "-Werror=implicit-function-declaration"]
    gcc += ["-Werror=int-conversion", f"{source.stem}.c"]
    gcc += [f"-I{sysconfig.get_path('include')}", f"-I{np.get_include()}"]
    for command in cython, gcc:
        done = subprocess.run(command, cwd=source.parent, capture_output=True, text=True)
        if done.returncode != 0:
            errors = re.findall(r"^\S+:\d+:\d+: (?!warning|note).*", done.stderr, re.MULTILINE)
            return "\n\n".join(errors) or done.stderr
    return ""


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.cython_declarations", usage=__doc__)
    parser.add_argument("words", nargs="*", metavar="WORD")
    parser.add_argument("-v", "--verbose", action="store_true", help="show whole messages")
    options = parser.parse_args()
    tried = unusable = missing = 0
    for name in [it for it in _modules() if any(word in it for word in options.words or [""])]:
        uses = _uses(name)
        with tempfile.TemporaryDirectory() as folder:
            failed = _failures(name, uses, _with_hotloop, Path(folder))
            theirs = _failures(name, {it: uses[it] for it in failed}, _with_cython, Path(folder))
        for key in [it for it in failed if it not in theirs]:
            why = failed[key] if options.verbose else failed[key].partition("\n")[0]
            print(f"  {name}.{key}: {why}", flush=True)
        tried, unusable = tried + len(uses), unusable + len(theirs)
        missing += len(failed) - len(theirs)
    usable = tried - unusable
    print(f"{usable - missing} of {usable} names build; Cython cannot build {unusable} more")
    return int(missing > 0)


if __name__ == "__main__":
    sys.exit(main())
