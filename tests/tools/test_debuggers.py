"""Debuggers and the system's unwinder get through compiled frames, with names and lines."""

import os
import re
import shutil
import subprocess
import sys

import pytest

TIERS = pytest.mark.parametrize("tier", ["baseline", "optimized"])

FUNCTIONS = """\
import ctypes
import hotloop as hl

stop = ctypes.CDLL(None).abort
stop.argtypes, stop.restype = [], None

@hl.njit
def inner(n):
    if n == 7:
        stop()
    return n * n

@hl.njit
def descend(n):
    if n == 0:
        return inner(7)
    return descend(n - 1) + inner(n + 10)

@hl.njit
def outer(n):
    total = 0
    for i in range(n):
        total += descend(i + 1)
    return total

outer(3)
"""

MODULE = """\
cdef void poke(int *p, int value) noexcept:
    if value:
        p[0] = value

def crash(size_t address, int value):
    cdef int *p = <int *>address
    poke(p, value)
"""


def backtrace(folder, *arguments, **variables):
    """The function, file and line of each frame that has a line, and gdb's whole output."""
    if not shutil.which("gdb"):
        pytest.skip("gdb is not installed")
    command = ["gdb", "-nx", "-batch", "-iex=set debuginfod enabled off", "-ex=run", "-ex=bt"]
    text = subprocess.run(
        [*command, "--args", sys.executable, *arguments],
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    ).stdout
    frames = re.findall(
        r"^#\d+ +(?:0x\w+ in )?(\S+) \(\) at (?:.*/)?(\w+\.pyx?):(\d+)$", text, re.M
    )
    return [(name, file, int(line)) for name, file, line in frames], text


@TIERS
def test_gdb_names_the_lines_of_functions_with_no_setting(tmp_path, tier):
    (tmp_path / "calls.py").write_text(FUNCTIONS)
    frames, text = backtrace(tmp_path, "calls.py", HOTLOOP_TIER=tier, TMPDIR=str(tmp_path))
    expected = [("inner", 10), ("descend", 16), ("descend", 17), ("outer", 23)]
    assert frames == [(name, "calls.py", line) for name, line in expected], text
    assert "Py_RunMain" in text or "pymain_run_python" in text
    assert os.listdir(tmp_path) == ["calls.py"]


@TIERS
def test_gdb_names_the_store_that_crashes_in_a_built_module(tmp_path, tier):
    (tmp_path / "pokes.pyx").write_text(MODULE)
    command = [sys.executable, "-m", "hotloop", "build", "-q", "--tier", tier, "pokes.pyx"]
    subprocess.run(command, cwd=tmp_path, check=True)
    frames, text = backtrace(tmp_path, "-c", "import pokes; pokes.crash(8, 3)")
    assert frames == [("poke", "pokes.pyx", 3), ("crash", "pokes.pyx", 7)], text


UNWINDING = """
import ctypes, numpy as np, hotloop as hl

libc = ctypes.CDLL(None)
backtrace = libc.backtrace
backtrace.argtypes, backtrace.restype = [ctypes.c_void_p, ctypes.c_int], ctypes.c_int

@hl.njit
def depth(frames):
    return backtrace(frames.ctypes, len(frames))

frames = np.zeros(200, np.uintp)
ours = set(frames[: depth(frames)])
outermost = frames[backtrace(frames.ctypes.data, len(frames)) - 1]
print(outermost in ours)
"""


@TIERS
@pytest.mark.parametrize("setting", ["0", "1"])
def test_the_c_library_unwinds_through_compiled_code_if_asked(tmp_path, tier, setting):
    variables = {"HOTLOOP_TIER": tier, "HOTLOOP_DEBUG_INFO": setting, "TMPDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", UNWINDING], env=os.environ | variables)
    assert output.split() == [b"True" if setting == "1" else b"False"]
    assert bool(list(tmp_path.glob("*/*.so"))) == (setting == "1")
