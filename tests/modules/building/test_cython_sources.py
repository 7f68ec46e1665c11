"""How a module's files are read, and that nothing of the builder's folders is stored."""

import shutil
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import pytest

from hotloop import CompileError
from hotloop._cli import main
from hotloop._cython import module
from support import on_x86_64

PROJECT = {
    "shop/__init__.py": "",
    "shop/till.pyx": "from rates cimport taxed\ninclude 'parts.pxi'\n"
    "def typed(double x):\n    return taxed(x)  # in till\n"
    "def plain():\n    assert __debug__ is None, 'checked'\n    return __debug__\n"
    "def counted(list calls):\n    assert calls.pop(), 'checked'\n    return calls\n"
    "def pure(int n):\n    assert n > 0, 'checked'\n    return n\n",
    "shop/parts.pxi": "\ndef included(x):\n    return typed(x)  # in parts\n",
    "shop/mode.py": "import cython\n\n\ndef half(x: cython.int):\n    return 1 // x  # in mode\n",
    "headers/rates.pxd": "cdef inline double taxed(double x):\n    return 3 / x  # in rates\n",
}
BUILD = ["build", "-q", "--tier", "baseline", "-I", "headers"]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def python(folder, *arguments):
    command = [sys.executable, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(source):
    built = module.build(source, source.stem, module.Options(tier="baseline"))
    module.execute(built.data, loaded := types.ModuleType(source.stem), built.root)
    return loaded


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Built with `-O`, which must leave no trace."""
    write(folder := tmp_path_factory.mktemp("project"), PROJECT)
    python(folder, "-O", "-m", "hotloop", *BUILD, "shop", "-o", "out")
    return folder


@pytest.mark.parametrize("name", ["deeper/and deeper", "caf\udce9"])
def test_the_same_sources_give_the_same_bytes_anywhere(project, tmp_path, monkeypatch, name):
    write(tmp_path / name, PROJECT)
    monkeypatch.chdir(tmp_path / name)
    monkeypatch.syspath_prepend(tmp_path)
    assert main([*BUILD, "-I", str(tmp_path), str(Path("shop").absolute()), "-o", "out"]) == 0
    for stem in "till.hotloop", "till.py", "mode.hotloop":
        assert Path("out/shop", stem).read_bytes() == (project / "out/shop" / stem).read_bytes()


@on_x86_64
def test_a_file_from_sys_path_is_carried_and_watched(tmp_path, monkeypatch):
    write(tmp_path, {f"{site}/far.pxd": "cdef enum: N = 1\n" for site in ("one", "two")})
    write(tmp_path, {"here/m.pyx": "from far cimport N\nn = N\n", "nearer/other.txt": ""})
    source, options = tmp_path / "here/m.pyx", module.Options(tier="baseline")
    monkeypatch.syspath_prepend(tmp_path / "one")
    module.write(module.build(source, "m", options), source.parent, "m")
    for folder in "two", "nearer":
        monkeypatch.syspath_prepend(tmp_path / folder)
        assert module.is_current(source.parent, "m", source, "m", options)
    write(tmp_path, {"nearer/far.pxd": "cdef enum: N = 2\n"})
    assert not module.is_current(source.parent, "m", source, "m", options)
    script = "import os; os.environ.update(HOTLOOP_ISA='sse4', HOTLOOP_CACHE_DIR='off')\n"
    assert python(source.parent, "-c", script + "import m; print(m.n)") == "1\n"


SHOW_TRACEBACKS = """
import sys, traceback
sys.path.insert(0, sys.argv[1])
from shop import mode, till
for function in till.included, mode.half:
    try:
        function(0)
    except ZeroDivisionError:
        print(traceback.format_exc())
"""


@pytest.mark.parametrize("place", ["beside its sources", "alone", "in a zip file"])
def test_tracebacks_show_lines_wherever_the_module_has_gone(project, tmp_path, place):
    moved = shutil.copytree(project / "out", tmp_path / "moved")
    if place == "beside its sources":
        write(moved, {name: text for name, text in PROJECT.items() if name != "shop/mode.py"})
    if place == "in a zip file":
        with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
            archive.writestr("shop/__init__.py", "")
            for path in moved.rglob("*.*"):
                archive.write(path, path.relative_to(moved))
        moved = tmp_path / "all.zip"
    shown = python(tmp_path, "-c", SHOW_TRACEBACKS, moved)
    assert [it for it in ("till", "parts", "rates", "mode") if f"# in {it}" not in shown] == []
    assert str(project) not in shown
    assert (f'"{moved}/shop/till.pyx", line 4' in shown) == (place == "beside its sources")


@pytest.mark.parametrize("flags", [[], ["--trust-declarations"]])
def test_a_library_is_found_from_where_the_module_is(tmp_path, flags):
    text = "cdef extern from 'tiny.h':\n    int seven()\nx = seven()\n"
    files = {"tiny.h": "int seven(void);", "lib/tiny.c": "int seven(void) { return 7; }"}
    write(tmp_path / "a", {"m.pyx": text, **files})
    subprocess.run(
        ["gcc", "-shared", "tiny.c", "-o", "libtiny.so"], cwd=tmp_path / "a/lib", check=True
    )
    options = ["-l", "tiny", "-L", tmp_path / "a/lib", *flags, "m.pyx"]
    python(tmp_path / "a", "-m", "hotloop", *BUILD, *options, "-o", "out")
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert python(moved / "out", "-c", "import m; print(m.x)") == "7\n"


@pytest.mark.parametrize(
    ("flags", "expected"), [([], "checked checked checked "), (["-O"], "False [0] 0 ")]
)
def test_assertions_follow_the_process_that_runs_them(project, flags, expected):
    script = """
from shop.till import *
for call in plain, lambda: counted([0]), lambda: pure(0):
    try:
        print(call(), end=" ")
    except AssertionError as error:
        print(error, end=" ")
"""
    assert python(project / "out", *flags, "-c", script) == expected


def test_coverage_reports_after_a_run_that_imports_a_module(project, tmp_path):
    shutil.copytree(project / "out", tmp_path, dirs_exist_ok=True)
    write(tmp_path, {name: text for name, text in PROJECT.items() if name != "shop/mode.py"})
    write(tmp_path, {"main.py": SHOW_TRACEBACKS})
    assert "# in parts" in python(tmp_path, "-m", "coverage", "run", "main.py", ".")
    assert "main.py" in python(tmp_path, "-m", "coverage", "report")


SAVED = {
    "cp1252": lambda text: f"# coding: cp1252\n{text}".encode("cp1252"),
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs and form feeds": lambda text: ("\f\n" + text.replace("    ", "\t") + "\f").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_files_as_people_save_them(tmp_path, save):
    files = {
        "m.pyx": "# cython: cdivision=True\ninclude 'm.pxi'\n"
        "def f(int n):\n    return n // 2, '''€\n''', text(), TEXT\n",
        "m.pxd": "cdef inline text():\n    return 'œ'\n",
        "m.pxi": "TEXT = 'é'\n",
    }
    write(tmp_path, {name: save(text) for name, text in files.items()})
    assert load(tmp_path / "m.pyx").f(-7) == (-3, "€\n", "œ", "é")


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("\n\nx = 'é'\n".encode("latin-1"), r"part\.pxi:3: 'utf-8' codec"),
        ("x = 1\n".encode("utf-16"), r"part\.pxi.*Save the file as UTF-8"),
        (b"# coding: klingon\n", "unknown encoding: klingon"),
    ],
)
def test_a_file_that_python_cannot_decode_is_refused(tmp_path, saved, message):
    write(tmp_path, {"m.pyx": "include 'part.pxi'\n", "part.pxi": saved})
    with pytest.raises(CompileError, match=message):
        load(tmp_path / "m.pyx")


def test_a_package_can_be_cimported_without_a_pxd_file(tmp_path):
    text = """
cimport libc, posix, libc.math, cpython, outer
from outer cimport inner
x = libc.math.floor(2.5), cpython.list.PyList_Check([])
"""
    write(tmp_path, {"m.pyx": text, "outer/__init__.py": "", "outer/inner/__init__.py": ""})
    assert load(tmp_path / "m.pyx").x == (2, True)
