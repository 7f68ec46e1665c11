"""Helpers that several test modules share."""

import os
import platform
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

#: For a test that stands in for another CPU by setting `HOTLOOP_ISA`.
on_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="it needs x86-64")

#: In each language, `wave()` compiles a new parallel loop over an array.
WAVES = {
    "snippet": """
def wave():
    return hl.ElementwiseKernel("T x", "T y", "y = sin(x) * exp(-x)", "wave")
""",
    "function": """
def wave():
    return hl.njit(parallel=True)(lambda x: np.sin(x) * np.exp(-x))
""",
    "cython": """
def load_waves(tier="baseline"):
    from hotloop._cython import module
    source, loaded = module.Path("waves.pyx"), type(sys)("waves")
    module.execute(module.build(source, "waves", module.Options(tier=tier)).data, loaded)
    return loaded

def wave():
    return load_waves().wave
""",
}

_PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np
import hotloop as hl
{wave}
def run_parallel(kernel=wave()):
    x = np.linspace(0, 5, 1 << 20)
    assert abs(kernel(x)[::97] - np.sin(x[::97]) * np.exp(-x[::97])).max() < 1e-15

def is_worker(task):
    try:
        return open(f"/proc/self/task/{{task}}/comm").read().startswith("hotloop")
    except (FileNotFoundError, ProcessLookupError):  # A thread that was joined may end only now.
        return False

def workers():
    return sum(map(is_worker, os.listdir("/proc/self/task")))

def in_child(action):
    if (pid := os.fork()) == 0:
        try:
            action()
        except BaseException:
            sys.excepthook(*sys.exc_info())
            os._exit(1)
        os._exit(0)
    assert os.waitpid(pid, 0)[1] == 0

warnings.filterwarnings("ignore", "This process .* is multi-threaded")
"""

#: What a script starts with, in each language.
PRELUDES = {language: _PRELUDE.format(wave=wave) for language, wave in WAVES.items()}
PRELUDE = PRELUDES["snippet"]

#: With this before a prelude, starting the optimiser gives a warning.
NO_INTERPRETER = "import sys; sys.executable = sys.base_exec_prefix = '/missing'\n"


def start(script, prelude=PRELUDE, **variables):
    """Start a script in a new interpreter. A variable that is None is unset."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | variables
    return subprocess.Popen(
        [sys.executable, "-c", prelude + textwrap.dedent(script)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        cwd=Path(__file__).parent,
    )


def finish(process):
    """Return the output and the error output of a script, which must succeed."""
    with process:
        try:
            output, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return output.strip(), errors


def python(script, prelude=PRELUDE, **variables):
    """Return what a script prints. It must succeed, and warn of nothing."""
    output, errors = finish(start(script, prelude, **variables))
    assert errors == "", errors
    return output


def assert_same_bits(actual, expected):
    """NaN payloads aside."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_array_equal(actual, expected)
    if actual.dtype.kind == "f":
        np.testing.assert_array_equal(*(np.signbit(x) & (x == x) for x in (actual, expected)))


def assert_identical(actual, expected):
    """The same bits in each number and array, however they are nested."""
    assert type(actual) is type(expected)
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_identical(*pair)
    elif isinstance(expected, np.ndarray | float | complex):
        assert_same_bits(actual, expected)


def layouts(x):
    """Yield the array under each name of a way to lie in memory."""
    yield "fortran", x.copy("F")
    yield "reversed", np.flip(np.flip(x).copy())
    for step in (2, 3, 7):
        yield f"every {step}", np.repeat(x, step, axis=-1)[..., ::step]
    padded = np.zeros([extent + 3 for extent in x.shape], x.dtype)[tuple(map(slice, x.shape))]
    misaligned = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    field = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])["value"]
    for name, view in [("padded", padded), ("misaligned", misaligned), ("packed field", field)]:
        view[...] = x
        yield name, view
    yield "big-endian", x.astype(x.dtype.newbyteorder())
