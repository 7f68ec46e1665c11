"""Under `profile` and `linetrace`, profilers and tracers hear of a module's machine code."""

import cProfile
import json
import pstats
import subprocess
import sys
from types import ModuleType

import pytest

from hotloop._cython import module

SOURCE = """\
cdef double half(double x) except? -1:
    if x < 0:
        raise ValueError("negative")
    return x / 2

cdef int twice(int x) noexcept nogil:
    return 2 * x

cdef class Sums:
    cpdef double total(self, int n):
        cdef double found = 0
        cdef int i
        for i in range(n):
            found += half(i)
        with nogil:
            n = twice(n)
        return found + n

def checked(double x):
    return half(x)

def squares(int n):
    cdef int i
    for i in range(n):
        if i < 0:
            break
        yield i * i

def untyped(x):
    if x:
        return "yes"
    return "no"
"""


@pytest.fixture(params=["baseline", "optimized"])
def profiled(tmp_path, request):
    (tmp_path / "sums.pyx").write_text("# cython: profile=True\n" + SOURCE)
    built = module.build(tmp_path / "sums.pyx", "sums", module.Options(tier=request.param))
    module.execute(built.data, loaded := ModuleType("sums"), built.root)
    return loaded


def test_cprofile_counts_typed_functions_under_their_callers(profiled):
    assert profiled.Sums().total(5) == 15
    with cProfile.Profile() as profile:
        assert profiled.Sums().total(5) == 15
        with pytest.raises(ValueError, match="negative") as caught:
            profiled.checked(-1)
    assert [entry.name for entry in caught.traceback[1:]] == ["sums.checked", "sums.half"]
    rows = {key[1:]: it for key, it in pstats.Stats(profile).stats.items() if "sums.pyx" in key[0]}
    assert {key: it[0] for key, it in rows.items()} == {
        (2, "half"): 6,
        (11, "total"): 1,
        (20, "checked"): 1,
    }
    assert {key[2]: it[0] for key, it in rows[2, "half"][4].items()} == {"total": 5, "checked": 1}


def test_coverage_reports_the_lines_that_never_ran(tmp_path):
    (tmp_path / "sums.pyx").write_text("# cython: linetrace=True\n" + SOURCE)
    (tmp_path / ".coveragerc").write_text("[run]\nplugins = hotloop.coverage\ninclude = *.pyx\n")
    (tmp_path / "use.py").write_text(
        "import sums\n"
        "assert (sums.Sums().total(5), list(sums.squares(3))) == (15, [0, 1, 4])\n"
        "assert sums.untyped(1) == 'yes'\n"
    )
    for command in ["hotloop build -q sums.pyx", "coverage run use.py", "coverage json -q"]:
        subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True)
    report = json.loads((tmp_path / "coverage.json").read_text())["files"]["sums.pyx"]
    assert report["missing_lines"] == [4, 21, 27, 33]
    assert {3, 5, 8, 12, 14, 15, 17, 18, 28, 32} <= set(report["executed_lines"])


@pytest.fixture(scope="module")
def traced(tmp_path_factory):
    source = tmp_path_factory.mktemp("traced") / "sums.pyx"
    source.write_text("# cython: linetrace=True\n" + SOURCE)
    built = module.build(source, "sums", module.Options(tier="baseline"))
    module.execute(built.data, loaded := ModuleType("sums"), built.root)
    return loaded


def trace(action, fails_at=None):
    """The module's events during the action, and its outcome. The tracer raises at one event."""
    events, before = [], sys.gettrace()

    def tracer(frame, event, value):
        if "sums.pyx" not in frame.f_code.co_filename:
            return None
        events.append(frame.f_lineno if event == "line" else (event, frame.f_code.co_name, value))
        if len(events) == fails_at:
            raise KeyError(event)
        return tracer

    sys.settrace(tracer)
    try:
        return events, action()
    except KeyError as error:
        return events, (error.args, sys.gettrace())
    finally:
        sys.settrace(before)


def test_a_tracer_hears_of_each_call_once_and_of_its_lines(traced):
    half = [("call", "half", None), 3, 5, ("return", "half", None)]
    assert trace(lambda: traced.checked(3)) == (
        [("call", "checked", None), 21, *half, ("return", "checked", 1.5)],
        1.5,
    )
    events, _ = trace(lambda: traced.Sums().total(2))
    twice = [("call", "twice", None), 8, ("return", "twice", None)]
    assert events[1:-1] == [12, 14, 14, 15, *half, 14, 15, *half, 16, 17, *twice, 18]


def test_what_a_tracer_raises_ends_the_call(traced):
    kinds = ["call", "line", "call", "line", "line", "return", "return"]
    for count, kind in enumerate(kinds, 1):
        events, outcome = trace(lambda: traced.checked(3), count)
        assert (len(events), outcome) == (count, ((kind,), None))
