"""The bodies of typed functions: behaviour and references against Cython, the GIL, and errors."""

import json
import textwrap
import traceback
from pathlib import Path

import numpy as np
import pytest
from cython_bodies.observe import CASES

from cython_oracle import cython_build
from hotloop import CompileError
from hotloop._cython import module
from small_modules import load, python

SOURCES = Path(__file__).with_name("cython_bodies")


def outcomes(folder):
    finished = python(folder, SOURCES / "observe.py")
    results = list(map(json.loads, finished.stdout.splitlines()))
    assert results, finished.stderr
    return dict(zip(CASES, results + [finished.stderr or "died"] * len(CASES), strict=False))


@pytest.fixture(scope="module")
def expected(pytestconfig):
    return outcomes(cython_build(pytestconfig, SOURCES, ["bodies"]))


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def built(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    options = module.Options(tier=request.param)
    module.write(module.build(SOURCES / "bodies.pyx", "bodies", options), folder, "bodies")
    return folder


@pytest.fixture(scope="module")
def actual(built):
    return outcomes(built)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[:50])
def test_as_in_cython(expected, actual, case):
    assert actual[case] == expected[case]


def test_only_a_path_that_runs_python_takes_the_gil(built):
    script = """
        import bodies, numpy as np
        from hotloop._hotloop import _gil_acquisitions as count

        bodies.without_gil(np.ones((3, 4)), 10_000)
        print(count())
        try:
            bodies.without_gil(np.ones((3, 2)), 1)
        except AssertionError:
            print(count() > 0)
    """
    finished = python(built, "-c", textwrap.dedent(script))
    assert finished.stdout.split() == ["0", "True"], finished.stderr


def test_tracebacks_have_a_line_for_each_function(tmp_path):
    text = """\
        cdef int inner(int n) nogil:
            return 1 // n
        def outer(int n):
            try:
                with nogil:
                    inner(n)
            finally:
                n += 1
    """
    with pytest.raises(ZeroDivisionError) as caught:
        load(tmp_path, text).outer(0)
    frames = traceback.extract_tb(caught.tb)[1:]
    places = [(Path(frame.filename).name, frame.lineno, frame.name) for frame in frames]
    assert places == [("one.pyx", 6, "one.outer"), ("one.pyx", 2, "one.inner")]


def test_match_keeps_guards_and_bodies_typed(tmp_path):
    text = """
        def kind(subject, int limit):
            cdef int first
            match subject:
                case [first, *rest] if first < limit:
                    return first + 1, rest
                case {"key": value} | (value,):
                    return value
                case _:
                    limit += 1
            return limit
    """
    kind = load(tmp_path, text).kind
    results = [kind(subject, 5) for subject in [[1, 2], [7], {"key": 3}, "text"]]
    assert results == [(2, [2]), 7, 3, 6]


def test_what_cython_gets_wrong(tmp_path):
    text = """
        from cython.parallel cimport prange
        from numpy cimport ndarray
        def rebound(int n):
            items = [n]
            return items, (items := None)
        def search(int n):
            cdef int i, found = -1
            for i in prange(n, nogil=True):
                if i == 37:
                    found = 2 * i
                    break
            return i, found
        cdef class Labelled(ndarray):
            cdef public object label
        cdef class Nest(list):
            pass
    """
    loaded = load(tmp_path, text)
    assert loaded.rebound(1) == ([1], None)
    assert loaded.search(100) == (37, 74)
    array = loaded.Labelled((4,))
    array.label = 1
    assert (array.label, array[1:].label, array[1:].shape) == (1, None, (3,))
    nest = None
    for _ in range(200_000):
        nest = loaded.Nest([nest])
    del nest


def test_arrays_swap_and_comprehensions_are_pythons(tmp_path):
    text = """
        def swapped():
            cdef int[2] a = [1, 2], b = [3, 4]
            cdef int *p
            cdef int *q
            a, b = b, a
            p, q = a, b
            p[0] += 10
            return a, b, q[0]
        def late(int n):
            rows = [[lambda: i for i in range(count)] for count in range(1, n)]
            return [f() for row in rows for f in row]
    """
    loaded = load(tmp_path, text)
    assert loaded.swapped() == ([13, 4], [1, 2], 1)
    assert loaded.late(3) == [0, 1, 1]


CRASHES = """
    cimport cython
    cimport numpy as cnp
    cdef class Cell:
        cdef object value
        cdef Cell next
        cdef public double[:] shown
        cdef int method(self) noexcept nogil:
            return 1
        def rebinds(self):
            self = self.next
            return self.value
    def field(Cell cell): return cell.value
    def store(Cell cell): cell.value = 1
    def chain(): return Cell().next.next
    def method(Cell cell):
        with nogil:
            cell.method()
    def through_class(Cell cell): return Cell.method(cell)
    def getter(cnp.ndarray array): return array.shape[0]
    def one_branch(Cell cell, bint first):
        if first:
            cell.value = 1
        return cell.value
    @cython.cdivision(True)
    def c_quotient(int a, int b): return a / b
    def quotient(int a, int b): return a // b
"""


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    return load(tmp_path_factory.mktemp("crashes"), CRASHES)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("field(None)", AttributeError),
        ("store(None)", AttributeError),
        ("chain()", AttributeError),
        ("method(None)", AttributeError),
        ("getter(None)", AttributeError),
        ("one_branch(None, False)", AttributeError),
        ("Cell().rebinds()", AttributeError),
        ("Cell().shown", AttributeError),
        ("through_class(None)", TypeError),
        ("c_quotient(1, 0)", ZeroDivisionError),
        ("c_quotient(-(2**31), -1)", OverflowError),
        ("quotient(-(2**31), -1)", OverflowError),
    ],
)
def test_raises_where_cython_crashes(crashes, call, error):
    with pytest.raises(error):
        eval(call, vars(crashes))


def test_closures_are_specialised_with_their_function(tmp_path):
    text = """
        from cython cimport floating
        from cython.view cimport array
        cdef floating third(floating x): return x / 3
        def f(floating[:] values):
            def inner():
                return third(values[0]), floating is float
            return inner()
        def first(double x):
            cdef array made = array((1,), sizeof(double), "d")
            (<double *>made.data)[0] = x
            return made[0]
        def borrowed(double[::1] values):
            cdef array made = array((len(values),), sizeof(double), "d", allocate_buffer=False)
            made.data = <char *>&values[0]
            made[1] = -made[0]
    """
    loaded = load(tmp_path, text)
    loaded.borrowed(values := np.array([1.5, 0]))
    assert values.tolist() == [1.5, -1.5]
    for kind in np.float32, np.float64:
        assert loaded.f(np.ones(1, kind)) == (float(kind(1) / kind(3)), kind is np.float32)
    assert loaded.first(2.5) == 2.5


def test_a_class_body_shares_c_variables(tmp_path):
    text = """
        def f(int n):
            class Inner:
                nonlocal n
                n += 1
                twice = 2 * n
            return n, Inner.twice
    """
    assert load(tmp_path, text).f(1) == (2, 4)


@pytest.mark.parametrize(("name", "taken"), [("unichr", "unichr"), ("intern", "*")])
def test_a_cimport_hides_a_builtin_of_python_2(tmp_path, name, taken):
    (tmp_path / "other.pxd").write_text(f"cdef inline int {name}(int n): return n + 1\n")
    assert load(tmp_path, f"from other cimport {taken}\ndef f(): return {name}(1)\n").f() == 2


def test_macros_that_read_an_object(tmp_path):
    text = """
        from cpython cimport *
        def f(items, pair, data):
            sizes = Py_SIZE(items), PyList_GET_SIZE(items), PyTuple_GET_SIZE(pair)
            return sizes, <object>PyList_GET_ITEM(items, 1), PyBytes_AS_STRING(data)
    """
    assert load(tmp_path, text).f([5, 6, 7], (1, 2), b"ab") == ((3, 3, 2), 6, b"ab")


def test_openmp_numbers_the_members_of_a_team(tmp_path):
    text = """
        cimport openmp
        from cython.parallel cimport parallel
        def f(long[:] seen):
            with nogil, parallel(num_threads=5):
                seen[openmp.omp_get_thread_num()] = openmp.omp_get_num_threads()
    """
    load(tmp_path, text).f(seen := np.zeros(6, "l"))
    assert seen.tolist() == [5, 5, 5, 5, 5, 0]


PREAMBLE = """\
from cython.parallel cimport prange
cdef struct Pair:
    int first
cdef int locked(int x):
    return x
def f(x, int n, double[:] view, const double[::1] fixed):
    cdef int i, total = 0
    cdef int *pointer = &n
    cdef char *text
    cdef Pair pair
"""

ERRORS = {
    "with nogil: x.name": "not allowed without the GIL",
    "with nogil: x = n": "not allowed without the GIL",
    "with nogil: n = len(x)": "not allowed without the GIL",
    "with nogil: print(n)": "not allowed without the GIL",
    "with nogil: view = x": "not allowed without the GIL",
    "with nogil: locked(n)": "needs the GIL",
    "with gil: pass": "already held",
    "with nogil(n > 1): pass": "must be known when compiling",
    "for i in prange(n, nogil=True): total += 1; view[i] = total": "cannot be read",
    "for i in prange(n, nogil=True): total += 1; total *= 2": "cannot be a reduction",
    "n = view[0]": "`double` cannot be converted to `int`",
    "x = pointer": "`int \\*` cannot be converted to or from a Python object",
    "text = pointer": "`int \\*` cannot be converted to `char \\*`",
    "text = x.encode()": "freed at once",
    "fixed = view": "cannot be converted",
    "fixed[0] = 1": "`const`",
    "view[0, 0]": "too many indices",
    "pair.second": "no field `second`",
    "locked(1, 2)": "takes 1 arguments, not 2",
    "locked()": "takes 1 arguments, not 0",
    "locked(1, x=2)": "given twice",
    "locked(y=2)": "no parameter of this name",
    "pointer = &(n + 1)": "has an address",
    "view[0] << 1": "not defined for `double`",
    "del n": "can be deleted",
    "break": "inside a loop|outside",
    "cdef long i": "declared twice",
}


@pytest.mark.parametrize("line", ERRORS)
def test_errors_name_their_line(tmp_path, line):
    with pytest.raises(CompileError, match=ERRORS[line]) as caught:
        load(tmp_path, f"{PREAMBLE}    {line}\n")
    assert line in str(caught.value)
