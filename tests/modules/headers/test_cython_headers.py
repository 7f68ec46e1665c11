"""What `cdef extern` blocks declare, against Cython's build with the same header."""

import types
from pathlib import Path

import pytest

from cython_oracle import cython_module
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_headers")

USES = [
    ("typedefs", 3, -5, 0.5, []),
    ("typedefs", 2**40, 100, -2.0, [0]),
    ("typedefs", -1, 0, 0, 0),
    ("typedefs", 0, 200, 0, 0),
    ("constants", -1),
    ("constants", 2),
    ("variables",),
    ("fields", 2**35 + 1),
    ("calls", 2**31 + 5, 0.3),
    ("calls", -3, 1e100),
    ("by_value", {"x": 1, "y": 2, "tag": 3}, 0.1 + 2j),
    ("raises", False),
    ("raises", True),
    ("callbacks",),
    ("interpreted",),
    ("scaled", 3),
    ("python_api", 1 - 2j, "€"),
]
LOOSE = [
    ("typedefs", 200, 0, 2**40, 7),
    ("typedefs", 3, 2**63, -5, 2**32 - 1),
    ("function_pointers", 2**40 + 3),
    ("pointees",),
    ("fractions",),
    ("macro_types", 7, 2**32 - 2),
    ("macro_places", 2**40),
    ("macro_in_closure",),
    ("macro_texts", 2**40),
    ("macro_quotes", 3, 0.5),
    ("bit_fields", 2**39 + 6, -(2**46) - 3, -5),
    ("bit_fields", 0, 2**47 - 1, 3),
    ("truths", [0], 0, 2**40),
    ("truths", None, 256, 260),
    ("sizes", 2**40 - 5, -(2**40), -3),
    ("wide_integers", -(2**100) - 12345, 2**64 + 1, 2**128 - 3, 64),
    ("wide_integers", 2**64 - 1, -7, 2**64, 3),
    ("wide_integers", 2**126, -(2**127), 0, 99),
    ("wide_integers", 0, 1, 1, 0),
    ("wide_integers", 2**127, 1, 1, 0),
    ("wide_integers", 1, 1, -1, 0),
]
MODULES = {"uses": USES, "loose": LOOSE}
CASES = [(name, *case) for name, cases in MODULES.items() for case in cases]


@pytest.fixture(scope="module")
def expected(pytestconfig):
    loaded = {name: cython_module(pytestconfig, SOURCES, name) for name in MODULES}
    return [outcome(loaded[name], *case) for name, *case in CASES]


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def actual(request):
    """The optimised tier inlines the wrappers if clang is installed."""
    loaded = {name: types.ModuleType(name) for name in MODULES}
    for name in MODULES:
        built = module.build(SOURCES / f"{name}.pyx", name, module.Options(tier=request.param))
        module.execute(built.data, loaded[name])
    return [outcome(loaded[name], *case) for name, *case in CASES]


def outcome(loaded, name, *arguments):
    try:
        result = getattr(loaded, name)(*arguments)
    except Exception as error:
        return type(error)
    return repr(list(result) if name == "interpreted" else result)


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[1] for case in CASES])
def test_as_in_cython(expected, actual, number):
    assert actual[number] == expected[number]


JUMPS = """\
cimport cython
from libc.setjmp cimport jmp_buf, longjmp, setjmp

cdef extern from *:
    ctypedef int index_t "unsigned int"
    ctypedef long long wide_t "__int128_t"

cdef void fail_at(jmp_buf back, int n, int i) noexcept nogil:
    if i == n:
        longjmp(back, 7)

def steps(int n):
    cdef jmp_buf back
    cdef int i, done = 0, code
    last = "none"
    code = setjmp(back)
    if code == 0:
        for i in range(5):
            fail_at(back, n, i)
            done += 1
            last = str(i) * 2
    return code, done, last

def downward(index_t n):
    cdef index_t i
    found = []
    for i in reversed(range(n)):
        found.append(i)
    for i in range(n, -1, -1):
        found.append(i)
    return found

@cython.overflowcheck(True)
def checked(wide_t a, wide_t b, int which):
    return a + b if which == 0 else a - b if which == 1 else a * b
"""


@pytest.fixture(scope="module")
def jumps(tmp_path_factory):
    (source := tmp_path_factory.mktemp("jumps") / "jumps.pyx").write_text(JUMPS)
    built = module.build(source, "jumps", module.Options(tier="baseline"))
    module.execute(built.data, loaded := types.ModuleType("jumps"))
    return loaded


def test_variables_have_their_latest_values_after_a_longjmp(jumps):
    assert [jumps.steps(n) for n in (0, 3, 9)] == [(7, 0, "none"), (7, 3, "22"), (0, 5, "44")]


def test_a_range_is_pythons_though_the_header_makes_its_variable_unsigned(jumps):
    """Cython's build never ends the first loop, and skips the second."""
    assert jumps.downward(2) == [*reversed(range(2)), *range(2, -1, -1)]


@pytest.mark.parametrize("a", [2**126, -(2**126), 2**63, -1])
def test_overflowcheck_knows_the_range_of_128_bits(jumps, a):
    for b in (2**126, -(2**126), 2**64 - 1, -2):
        for which, exact in enumerate([a + b, a - b, a * b]):
            expected = repr(exact) if -(2**127) <= exact < 2**127 else OverflowError
            assert outcome(jumps, "checked", a, b, which) == expected
