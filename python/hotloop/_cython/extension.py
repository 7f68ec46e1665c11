"""``hotloop-cython``, which takes `cython`'s place in a build system such as meson or CMake.

It builds the module at once, and writes a small C file: the module's data, its shim's wrappers, and
a `PyInit` function that hands both to hotloop. The build system compiles and links that as it would
Cython's, with the project's own sources and libraries.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import os
import string
import sys
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from hotloop import CompileError
from hotloop._cython import compile_commands, jobs, module
from hotloop._cython.flags import settings_of
from hotloop._cython.shim.builder import Builder, Library, Piece
from hotloop._cython.shim.inlining import TABLE

#: The version whose language hotloop compiles.
_CYTHON_VERSION = "3.3.2"

#: Options that concern only Cython's own C, its messages or its cache.
_IDLE_FLAGS = """
    -a --annotate --annotate-fullc --capi-reexport-cincludes --cache -f --force --fast-fail --gdb -l
    --create-listing --line-directives --no-c-in-traceback -t --timestamps -v --verbose -Werror
    --warning-errors -Wextra --warning-extra -p --embed-positions -D --no-docstrings
"""
_IDLE_OPTIONS = "--annotate-coverage --cleanup --gdb-outdir --shared"

_WARNINGS = """
    pragmas unknown-warning-option builtin-declaration-mismatch cast-qual discarded-qualifiers
    missing-declarations missing-prototypes overlength-strings pedantic redundant-decls sign-compare
    unused-parameter unused-result unused-value
"""

_ENTRY = string.Template("""
static const char hotloop_data[] =
$data;

static const struct { const char *name; void (*address)(void); } hotloop_wrappers[] = {
$wrappers    {NULL, NULL},
};

static int hotloop_execute(PyObject *module) {
    PyObject *runtime = PyImport_ImportModule("hotloop._hotloop"), *result = NULL;
    PyObject *wrappers = runtime ? PyDict_New() : NULL;
    int at, status = wrappers ? 0 : -1;
    for (at = 0; status == 0 && hotloop_wrappers[at].name; at++) {
        PyObject *address = PyLong_FromSize_t((size_t)hotloop_wrappers[at].address);
        status = address ? PyDict_SetItemString(wrappers, hotloop_wrappers[at].name, address) : -1;
        Py_XDECREF(address);
    }
    if (status == 0)
        result = PyObject_CallMethod(runtime, "cython_load_extension", "y#OO", hotloop_data,
                                     (Py_ssize_t)sizeof hotloop_data - 1,
                                     PyModule_GetDict(module), wrappers);
    status = result ? 0 : -1;
    Py_XDECREF(result);
    Py_XDECREF(wrappers);
    Py_XDECREF(runtime);
    return status;
}

static PyModuleDef_Slot hotloop_slots[] = {
    {Py_mod_exec, (void *)hotloop_execute},
#ifdef Py_GIL_DISABLED
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static struct PyModuleDef hotloop_definition = {
    PyModuleDef_HEAD_INIT, "$name", NULL, 0, NULL, hotloop_slots, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit_$name(void) { return PyModuleDef_Init(&hotloop_definition); }
""")


class _ShimText(NamedTuple):
    """The C that precedes the module's data. By default the module has no wrappers."""

    text: str = "#define PY_SSIZE_T_CLEAN\n#include <Python.h>\n"
    wrappers: Sequence[str] = ()


class _TextBuilder(Builder):
    """Keeps the shim as text, for the build system to compile. The data file gets no library."""

    def __init__(self, source: Path, root: Path, options: module.Options) -> None:
        super().__init__(source, root, options)
        self.shim = _ShimText()

    def link(self, files: list[str], preamble: list[str], wrappers: list[Piece]) -> Library:
        warnings = [f'#pragma GCC diagnostic ignored "-W{name}"' for name in _WARNINGS.split()]
        texts, bitcode = self.as_text(files, preamble, wrappers)
        names = [name for name, _ in wrappers] + [TABLE] * bool(bitcode)
        self.shim = _ShimText("\n".join([*preamble, *warnings, *texts]), names)
        return Library(b"", [], (0, 0), bitcode)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("hotloop-cython", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("sources", nargs="*", type=Path, metavar="SOURCE")
    add(
        "-V", "--version", action="store_true", help="show the version of Cython that it stands for"
    )
    add("-o", "--output-file", type=Path, metavar="FILE", help="the C file, or its folder")
    add("-I", "--include-dir", type=Path, action="append", default=[], metavar="DIR")
    add("-X", "--directive", type=settings_of, action="append", default=[], metavar="NAME=VALUE")
    add(
        "-E",
        "--compile-time-env",
        type=settings_of,
        action="append",
        default=[],
        metavar="NAME=VALUE",
    )
    add("-w", "--working", type=Path, metavar="DIR", help="run in this folder")
    add("-M", "--depfile", action="store_true", help="list the files that were read in FILE.dep")
    add("-+", "--cplus", action="store_true", help="write a file that is compiled as C++")
    add("--module-name", metavar="NAME", help="its dotted name, if its folders do not give that")
    for flag, level in ("-2", "2"), ("-3", "3"), ("--3str", "3"):
        add(flag, dest="level", action="store_const", const=level, help=f"language_level={level}")
    for flag in _IDLE_FLAGS.split():
        add(flag, dest="idle", action="store_true", help=argparse.SUPPRESS)
    for flag in _IDLE_OPTIONS.split():
        add(flag, dest="idle", help=argparse.SUPPRESS)
    add("--generate-shared", type=Path, help=argparse.SUPPRESS)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    flags = parser.parse_intermixed_args(argv)
    if flags.version:
        print(f"Cython version {_version()}")
        return 0
    if not flags.sources and not flags.generate_shared:
        parser.error("name a source")
    try:
        if flags.working:
            os.chdir(flags.working)
        if flags.generate_shared:
            _write_empty_module(flags.generate_shared)
        for source in flags.sources:
            _translate(source, flags)
    except (CompileError, OSError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    return 0


def _version() -> str:
    """A project may insist on the versions that it requires, of which one is then installed."""
    try:
        return metadata.version("cython")
    except metadata.PackageNotFoundError:
        return _CYTHON_VERSION


def _constant(text: str) -> object:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def _translate(source: Path, flags: argparse.Namespace) -> None:
    output = flags.output_file or source.parent
    if output.is_dir():
        output = output / source.with_suffix(".cpp" if flags.cplus else ".c").name
    name = flags.module_name or jobs.module_name(source)
    directives = {key: value for group in flags.directive for key, value in group.items()}
    constants = {
        key: _constant(it) for group in flags.compile_time_env for key, it in group.items()
    }
    command = compile_commands.command_for(output)
    options = module.Options(
        include_dirs=(*flags.include_dir, Path()),
        directives=({"language_level": flags.level} if flags.level else {}) | directives,
        tier=os.environ.get("HOTLOOP_CYTHON_TIER") or "optimized",
        compile_time_env=constants,
        is_cpp=flags.cplus,
        compiler=command[:1],
        extra_compile_args=command[1:],
    )
    if options.tier not in ("baseline", "optimized"):
        raise ValueError("HOTLOOP_CYTHON_TIER must be baseline or optimized")
    builder = _TextBuilder(source, module.root_of(source, name), options)
    built = module.build(source, name, options, builder, headers=output.with_suffix(""))
    _write(output, builder.shim, built.data, name)
    if flags.depfile:
        escaped = [str(it).replace(" ", r"\ ") for it in [output, *built.files, *builder.headers()]]
        rule = f"{escaped[0]}: {' '.join(escaped[1:])}\n"
        module.replace(Path(f"{output}.dep"), os.fsencode(rule))


def _write_empty_module(output: Path) -> None:
    """Cython's modules can share a module of helpers, which the build then expects."""
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, f"{output.stem}.pyx")).touch()
        built = module.build(source, output.stem, module.Options(tier="baseline"))
    _write(output, _ShimText(), built.data, output.stem)


def _write(output: Path, shim: _ShimText, data: bytes, name: str) -> None:
    escapes = [f"\\{byte:03o}" for byte in range(256)]
    rows = ("".join(map(escapes.__getitem__, data[at : at + 64])) for at in range(0, len(data), 64))
    entry = _ENTRY.substitute(
        data="\n".join(f'"{row}"' for row in rows),
        wrappers="".join(f'    {{"{it}", (void (*)(void)){it}}},\n' for it in shim.wrappers),
        name=name.rpartition(".")[2],
    )
    head = "/* Written by hotloop-cython. The module needs hotloop when it runs. */"
    module.replace(output, f"{head}\n{shim.text}\n{entry}".encode())


if __name__ == "__main__":
    sys.exit(main())
