"""C++ modules. The expected results are those of Cython 3.3's build of the same sources."""

import subprocess
import sys
import types
from array import array
from pathlib import Path

import pytest

from hotloop import CompileError
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_cpp")


class BadHint:
    def __iter__(self):
        return iter([1])

    def __length_hint__(self):
        raise KeyError


CASES = [
    (("variables", 3), (True, 4, 3, 4)),
    (("order_of_destruction",), b"300 200 100 "),
    (("temporaries", 0, 4), (0, 5, 2)),
    (("temporaries", 6, 4), (5, 6, 1)),
    (("temporaries", 2, -1), ValueError),
    (("arguments", 4), (5, 1, 8)),
    (("arguments", 13), KeyError),
    (("exits", 3), 14),
    (("exits", 9), 22),
    (("abandoned",), (2, 4)),
    (("closure", 4), (5, 7, 7)),
    (("parallel", 10), 45),
    (("fields", 2), ([b"x", b"yz"], b"a\x00b", [1, 2, 1, 2])),
    (("fields", -2), ValueError),
    (("globals_",), {b"a": 2}),
    (("pointers", 4), (True, 4, 5, 2)),
    (
        ("inheritance", 2),
        (9.0, 18.0, 4, b"shape", 7, 1, True, True, b"mutable", b"const", 4, 4, b"shape"),
    ),
    (("enums",), (5, True, 9)),
    (("structs", {"level": 1, "label": b"x"}), ({"level": 6, "label": b"default"}, 1, b"x")),
    (
        ("overloads", 1, 2, 0.5, b"s"),
        (b"int", b"long", b"double", b"string", b"int", b"shape", b"int"),
    ),
    (("templates", [1.5]), (2, 8, 1.5, 42)),
    (("templates", []), IndexError),
    (("templates", ["a"]), TypeError),
    (("defined", 2), (24.0, 4)),
    (("standard", 0), 0),
    (("standard", 1), MemoryError),
    (("standard", 2), IndexError),
    (("standard", 3), OverflowError),
    (("standard", 4), RuntimeError),
    (("standard", 5), RuntimeError),
    (("as_class", 4), ZeroDivisionError),
    (("by_function", 5), KeyError),
    (
        ("own_structs", [{"x": 1, "rank": 2}, {"x": 3, "rank": 1}]),
        [{"x": 3.0, "rank": 1}, {"x": -1.0, "rank": 2}],
    ),
    (
        ("conversions", {b"k": [(1, 2)], b"a": []}, [3, 1, 3]),
        ({b"a": [], b"k": [(1, 2.0)]}, [1, 3], [b"a", b"k"], 2),
    ),
    (("conversions", {b"k": [(1, 2, 3)]}, []), ValueError),
    (("bits", [True, True, False]), ([False, True, False], True)),
    (("iterators", {2, 5}), ([2, 5], [(0, 2), (1, 5)], [5, 2])),
    (("growing", 9), [9, 4, 2, 1]),
    (("text", b"ab"), (b"_b", 2, False, "ab", 195)),
    (("text", "ab"), TypeError),
    (("total", range(0, 100)), 9900),
    (("categories", 4, 0), ([1, 2, 2, 1, 1], 5, 8, 5)),
    (("either", True), 9.0),
    (("either", False), 0.0),
    (("defaults",), ([7, 7], [3])),
    (("formatted",), b"ab"),
    (("measured", 1), 2),
    (("suit", 2), 2),
    (("suit", 3), ValueError),
    (("Suit", 3), ValueError),
    (("as_bytearray", b"a\0b"), (bytearray, bytearray, b"a\0b")),
    (("as_vector", BadHint()), KeyError),
    (("stacks", 6), (6, 1.5, -6, 8)),
    (("optional", 3), 2),
    (("optional", 0), UnboundLocalError),
    (("desk", 4, 5), 5),
    (("desk",), AttributeError),
    (("within", 0), [12]),
    (("within", 1), KeyError),
    (("within", -1), None),
    (("thrown", 3), KeyError),
    (("failing_threads", 5), 20),
    (("failing_threads", 9), ValueError),
    (("overruled", 0), KeyError),
    (("overruled", 1), -1),
    (("pickled", [b"a"]), ((1, {2: 0.5}, [b"a"]), ([b"a"], {2: 0.5}, 1))),
    (("integers", -7, -(3**79)), (-7, -(3**79))),
    (("integers", 1 << 15, 0), OverflowError),
    (("integers", 0, 1 << 127), OverflowError),
    (("integers", 0, "1"), TypeError),
    (("described",), 12),
    (("rounded", 1.5 - 2.5j), 1 - 2j),
    (("indirect", array("d", [0, 0, 0])), (3.0, 3, None)),
    (("twice_over", b"a text too long to lie within"), b"a text too long to lie within" * 2),
    (("names", [1]), ("int [&]", "int")),
    (("members",), [1, 1]),
    (("letters", b"ab" * 50), 9800),
]


@pytest.fixture(scope="module")
def built():
    options = module.Options(tier="optimized", extra_compile_args=("-O0",))
    return module.build(SOURCES / "uses.pyx", "uses", options)


@pytest.fixture(scope="module")
def uses(built):
    loaded = types.ModuleType("uses")
    module.execute(built.data, loaded)
    return loaded


def outcome(loaded, name, *arguments):
    try:
        return getattr(loaded, name)(*arguments)
    except Exception as error:
        return type(error)


@pytest.mark.parametrize(("case", "expected"), CASES, ids=[case[0] for case, _ in CASES])
def test_results_are_cythons_and_each_value_is_destroyed_once(uses, case, expected):
    assert outcome(uses, *case) == expected
    assert (uses.alive(), uses.faults()) == (0, 0)


@pytest.mark.parametrize("case", [("undeclared", 2), ("twice_over", b"")])
def test_an_exception_that_would_end_cythons_process_is_raised_too(uses, case):
    assert outcome(uses, *case) is IndexError
    assert (uses.alive(), uses.faults()) == (0, 0)


def test_an_instance_is_freed_if_the_constructor_of_a_field_throws(uses):
    class Derived(uses.Brittle):
        pass

    uses.set_fragile(True)
    for kind in [uses.Brittle, Derived]:
        references = sys.getrefcount(kind)
        with pytest.raises(IndexError, match="fragile"):
            kind(1)
        assert sys.getrefcount(kind) == references
    uses.set_fragile(False)
    Derived(1)
    assert (uses.alive(), uses.faults()) == (0, 0)


@pytest.mark.parametrize("heading", ["total(vector[int] numbers)", "letters(string text)"])
def test_loops_over_a_vector_or_a_string_run_in_lanes(built, heading):
    lines = (SOURCES / "uses.pyx").read_text().splitlines()
    start = lines.index(f"def {heading}:") + 1
    scalar = [it for it in built.report.scalar_loops if start < it[1] < start + 8]
    assert not scalar


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("Box(1, 2)", "no declaration of `Box` takes"),
        ("Box().missing()", "cannot use `missing`"),
    ],
)
def test_an_error_is_short_and_names_its_line(tmp_path, body, message):
    path = tmp_path / "wrong.pyx"
    path.write_text(
        "cdef extern from *:\n"
        '    "struct Box { Box(int = 0) {} };"\n'
        "    cppclass Box:\n"
        "        Box()\n"
        "        Box(int)\n"
        "        void missing()\n"
        f"def use():\n    {body}\n"
    )
    with pytest.raises(CompileError, match=message) as caught:
        module.build(path, "wrong", module.Options(is_cpp=True))
    assert "wrong.pyx:8:" in str(caught.value)
    assert len(str(caught.value).splitlines()) < 12


def test_a_library_that_was_built_with_another_standard_library_is_refused(tmp_path):
    """The names of libc++ lie in the namespace `std::__1`."""
    (tmp_path / "other.cpp").write_text(
        "namespace std { namespace __1 { int helper() { return 1; } } }\n"
        "int size() { return std::__1::helper(); }\n"
    )
    command = ["c++", "-shared", "-fPIC", "other.cpp", "-o", "libother.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    (path := tmp_path / "mixed.pyx").write_text(
        'cdef extern from *:\n    "int size();"\n    int size()\nprint(size())\n'
    )
    options = module.Options(is_cpp=True, libraries=("other",), library_dirs=(tmp_path,))
    with pytest.raises(CompileError, match=r"libother\.so was built with libc\+\+"):
        module.build(path, "mixed", options)
