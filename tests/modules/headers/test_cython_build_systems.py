"""Modules with shims in the builds of setuptools, and of the systems that run `hotloop-cython`."""

import json
import os
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

from hotloop._cython import extension
from support import on_x86_64

SOURCE = """
cdef extern from "mine.h":
    ctypedef int big
    big times(big)
x = times(1 << 30) + MORE
"""
HEADER = "typedef long big;\nbig helper(big);\n#define times(x) (FACTOR * helper(x))\n"
HELPER = "long helper(long x) { return 2 * x; }\n"
EXPECTED = f"{3 * 2 * 2**30 + 1}\n"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def python(folder, *arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_wheel_with_a_shim_is_tagged_and_needs_no_compiler(tmp_path):
    setup = """
from hotloop.build import cythonize
from setuptools import Extension, setup

mine = Extension("fast", ["fast.pyx", "helper.c"], include_dirs=["include"])
options = dict(compile_time_env={"MORE": 1}, aliases={"MACROS": "FACTOR=3"}, tier="baseline")
modules = cythonize([mine, "broken.pyx"], language="c", exclude_failures=True, **options)
setup(name="fast", version="1", py_modules=[], ext_modules=modules)
"""
    files = {"setup.py": setup, "include/mine.h": HEADER, "helper.c": HELPER, "broken.pyx": "def"}
    write(tmp_path, files | {"fast.pyx": "# distutils: define_macros = MACROS" + SOURCE})
    python(tmp_path, "setup.py", "bdist_wheel")
    (wheel,) = tmp_path.glob("dist/*.whl")
    assert wheel.name.endswith(sysconfig.get_platform().replace("-", "_") + ".whl")
    zipfile.ZipFile(wheel).extractall(site := tmp_path / "site")
    assert python(site, "-c", "import fast; print(fast.x)", CC="false") == EXPECTED


@on_x86_64
def test_hotloop_cython_reads_headers_as_the_build_will(tmp_path, monkeypatch, capsys):
    flags = ["-I../include", f"-I{sysconfig.get_path('include')}", "-DFACTOR=3", "-fPIC"]
    flags += ["-std=c11", "-Wall", "-Wextra", "-Werror", "-fvisibility=hidden"]
    command = ["gcc", *flags, "-MD", "-MF", "fast.d", "-o", "fast.o", "-c", "fast.c"]
    database = [{"directory": str(tmp_path / "build"), "arguments": command, "file": "fast.c"}]
    files = {"fast.pyx": SOURCE, "include/mine.h": HEADER, "helper.c": HELPER}
    write(tmp_path, files | {"build/compile_commands.json": json.dumps(database)})
    monkeypatch.chdir(tmp_path / "build")
    monkeypatch.setenv("HOTLOOP_CYTHON_TIER", "baseline")
    assert extension.main(["-V"]) == 0
    assert capsys.readouterr().out.startswith("Cython version 3.")
    options = ["-M", "--fast-fail", "-3", "-X boundscheck=true", "-E", "MORE=1"]
    assert extension.main([*options, "../fast.pyx", "-o", "fast.c"]) == 0
    assert {"fast.pyx", "mine.h"} <= set(
        map(os.path.basename, Path("fast.c.dep").read_text().split())
    )
    subprocess.run(command, check=True)
    subprocess.run(
        ["gcc", "-shared", "-fPIC", "fast.o", "../helper.c", "-o", "fast.so"], check=True
    )
    for variables in {}, {"HOTLOOP_ISA": "sse4"}:
        assert python(".", "-c", "import fast; print(fast.x)", CC="false", **variables) == EXPECTED


def test_a_module_has_its_classes_before_it_imports_what_it_cimports(tmp_path):
    files = {
        "first.pyx": "cimport second\ncdef class Day: pass\n",
        "second.pxd": "cdef class Unused: pass\n",
        "second.pyx": "from first import Day\ncdef class Unused: pass\n",
    }
    write(tmp_path, files)
    python(tmp_path, "-m", "hotloop", "build", "--tier=baseline", "first.pyx", "second.pyx")
    check = "import first, sys; print(sys.modules['second'].Day is first.Day)"
    assert python(tmp_path, "-c", check) == "True\n"
