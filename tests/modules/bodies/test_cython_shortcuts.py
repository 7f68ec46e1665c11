"""What typed code remembers or reads in line must never show: Python and NumPy are the oracles."""

import array
import functools
import gc
import itertools
import operator
import re
import subprocess
import sys
import sysconfig
import traceback
import types

import numpy as np
import pytest

from hotloop._cython import module
from hotloop._hotloop import _layout_shortcuts

TEXT = """
def get(list box):
    return box[0].x

def put(list box):
    box[0].x = box[1]

def call(list box):
    return box[0].x(*box[1:]) if len(box) > 2 else box[0].x(box[1])

def methods(list box):
    word = box[0]
    return word.upper(), word.split(sep="a"), word.count("a"), word.join("xy"), word.strip(1, 2)

def arithmetic(list box):
    a, b = box
    return a + b, a - b, a * b, a < b, a == b, f"{a}|{b!r}|{a:>4}"

def walk(list box):
    seen = []
    for item in box[0]:
        seen.append(item)
        box[1](box[0])
    return seen

def items(list box):
    box[0][box[1]] = 7
    return box[0][box[1]], box[1] in box[0]

def grow(list box):
    cdef str text = box[0] * 2
    copies = []
    for piece in box:
        text += piece
        text += text[:1]
        copies.append(text)
        text += text
    return text, copies

cdef class Base:
    cdef public object log

    def __init__(self, first=0, *, last=None):
        self.log = [first, last]
        if first == "bad":
            raise ValueError(first)

    def __getitem__(self, key):
        return self.log[key]

    def __setitem__(self, key, value):
        self.log[key] = value

    def __len__(self):
        return self.log[0]

    def __next__(self):
        return self.log.pop()

    def __eq__(self, other):
        return "equal" if isinstance(other, Base) else NotImplemented

    def __lt__(self, other):
        return "less"

cdef class Derived(Base):
    def __getitem__(self, key):
        return "derived"

    def __delitem__(self, key):
        del self.log[key]

cdef class Heir(Base):
    pass
"""

TYPED_ONLY = """
def numbers(double a, float b, int c, long d, unsigned int e, size_t f, bint g):
    return a, b, c, d, e, f, g

def strided(const double[:, :] view):
    return view, view.strides[0], view.strides[1]

def rows(double[:, ::1] view):
    return view, view.strides[0], view.strides[1]

def columns(double[::1, :] view):
    return view, view.strides[0], view.strides[1]

def defaults(int a, b=[], *, c=3):
    return a, b, c

def short(int a, double b=2.5, tuple c=(), /, bint d=True):
    return a, b, c, d

cdef class Bare:
    cdef public int narrow
    cdef public float single
    cdef public long wide

def returns_twice(list box):
    try:
        return box[0]
    finally:
        return [1]

def read_global(int unused=0):
    return abs

def write_global(value):
    global abs
    abs = value

cdef int reciprocal(int number) except? -1 nogil:
    return 1 // number

def without_gil(int number):
    with nogil:
        number = reciprocal(number)
    return number

def recurse(int depth):
    return recurse(depth - 1) if depth else 1 // depth

"""
MANY = [f"a{number}" for number in range(70)]
TYPED_ONLY += f"def many(int {', int '.join(MANY)}=-1):\n    return {', '.join(MANY)}\n"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    source = tmp_path_factory.mktemp("shortcuts") / "typed.pyx"
    source.write_text(TEXT + TYPED_ONLY)
    return module.build(source, "typed", module.Options(tier="baseline")).data


@pytest.fixture(scope="module", params=[True, False], ids=["private layouts", "public API"])
def typed(request, built):
    """The module, with the shortcuts that read CPython's private layouts on and then off."""
    assert any(_layout_shortcuts(enable=request.param).values()) == request.param
    loaded = types.ModuleType("typed")
    module.execute(built, loaded)
    yield loaded
    _layout_shortcuts(enable=True)


@pytest.fixture(scope="module")
def plain():
    loaded = types.ModuleType("plain")
    exec(re.sub(r"cdef public .*|cdef (str )?|\blist ", "", TEXT), vars(loaded))
    return loaded


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error)


def test_importing_turns_on_each_shortcut_that_this_python_allows():
    has_gil = not sysconfig.get_config_var("Py_GIL_DISABLED")
    expected = {
        "CompactInts": True,
        "DictVersions": has_gil and sys.version_info < (3, 14),
        "FrameLines": True,
        "InlineValues": has_gil and sys.version_info < (3, 15),
        "PendingException": True,
        "TypeVersions": has_gil,
    }
    script = "from hotloop._hotloop import _layout_shortcuts; print(_layout_shortcuts())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{expected}\n"


def test_a_global_follows_every_change(typed):
    seen = []
    for value in 1, 2, None, 3, None:
        if value is None:
            del typed.abs
        else:
            typed.write_global(value)
        seen += [typed.read_global(), typed.read_global()]
    assert seen == [1, 1, 2, 2, abs, abs, 3, 3, abs, abs]


def test_an_exception_is_noticed_without_the_gil(typed):
    assert typed.without_gil(-1) == -1
    with pytest.raises(ZeroDivisionError):
        typed.without_gil(0)


def subjects():
    """Objects, each changed again and again in a way that a remembered lookup could miss."""

    class Parent:
        def x(self, value):
            return "method", value

    class Child(Parent):
        pass

    class Slotted:
        __slots__ = ("w", "x")

    class Descriptor:
        def __get__(self, instance, owner):
            return repr

    first, second, slotted, place = Child(), Child(), Slotted(), types.ModuleType("place")
    for subject in first, second, slotted, place:
        yield subject
        subject.w, subject.x = 1, str
        yield subject
        yield first
        subject.x = abs
        yield subject
        del subject.x
        yield subject
    Parent.x = lambda self, value: "replaced"
    yield first
    first.x, Parent.x = hex, Descriptor()
    yield first
    Descriptor.__set__ = lambda *arguments: None
    yield first
    Parent.x = property(lambda self: oct)
    yield first
    del Parent.x
    yield first
    vars(first)["x"] = bin
    yield first
    second.x, second.__class__ = chr, Parent
    yield second
    Child.__getattribute__ = lambda self, name: float
    yield first
    place.__getattr__ = lambda name: bool
    yield place


@pytest.mark.parametrize("name", ["get", "put", "call"])
def test_a_remembered_attribute_follows_every_change(typed, plain, name):
    def observe(function):
        for subject in subjects():
            # A place that has missed often learns only now and then.
            results = [outcome(function, [subject, 65]) for _ in range(300)]
            results.append(outcome(getattr, subject, "x"))
            yield {re.sub("0x[0-9a-f]+", "", repr(result)) for result in results}

    assert list(observe(getattr(typed, name))) == list(observe(getattr(plain, name)))


def test_attributes_keep_no_reference(typed):
    subject, value = type("Plain", (), {})(), object()
    before = sys.getrefcount(value)
    for _ in range(300):
        typed.put([subject, value]), typed.get([subject])
    del subject.x
    assert sys.getrefcount(value) == before


EDGES = [0, 1, -1, 2**30 - 1, 2**30, 1 - 2**30, -(2**30), 2**63, True, 1.5]


def test_operations_on_objects(typed, plain):
    def calls():
        yield from (("arithmetic", [*pair]) for pair in itertools.product(EDGES, EDGES))
        yield from (("methods", [word]) for word in ["banana", "banana", b"a"])
        yield from (("grow", [*pieces]) for pieces in ["abc", "aé€😀", ["a", 1]])
        for change in len, list.pop, list.clear, lambda it: len(it) < 5 and it.append(0):
            yield from (("walk", [kind(range(3)), change]) for kind in (list, tuple, set, iter))
        for key in 0, -1, 3, -4, 2**40, "a", (1, 2), []:
            yield from (("items", [it, key]) for it in ([1, 2, 3], (1, 2), {}, None, "abc"))

    for (name, ours), (_, theirs) in zip(calls(), calls(), strict=True):
        assert outcome(getattr(typed, name), ours) == outcome(getattr(plain, name), theirs), theirs


def test_special_methods_are_found_as_python_finds_them(typed, plain):
    def observe(home):
        inherits = type("Inherits", (home.Base,), {})
        overrides = type("Overrides", (home.Base,), {"__len__": lambda self: 9})
        classes = home.Base, home.Derived, home.Heir, inherits, overrides
        for one, other in itertools.product(classes, [*classes, int, type(None)]):
            for op in operator.eq, operator.ne, operator.gt:
                yield outcome(op, one(), other()), outcome(op, other(), one())
        yield (
            outcome(operator.delitem, home.Derived(), 0),
            outcome(operator.delitem, home.Derived(), 2),
        )
        for kind in classes:
            made = kind(2, last=5)
            made[1] += made[0]
            yield made.log[:], next(made)
            yield [outcome(len, kind(length)) for length in (3, -1, 2**70, "a")]
            yield outcome(kind, "bad"), outcome(kind, 1, 2)

    assert list(observe(typed)) == list(observe(plain))


@pytest.mark.parametrize("value", [0, 1, 2**30 - 1, 2**30, True])
def test_numbers_on_either_side_of_the_short_cut(typed, value):
    single = array.array("f", [value])[0]
    assert typed.numbers(*[value] * 7) == (value, single, *[value] * 4, bool(value))
    assert typed.numbers(-value, 0, -value, -value, 0, 0, False)[:4] == (-value, 0, -value, -value)
    for position in 4, 5:
        with pytest.raises(OverflowError):
            typed.numbers(*[-1 - value if at == position else 0 for at in range(7)])


def test_defaults_are_read_at_each_call_and_outlive_their_replacement(typed):
    class Meddler:
        def __int__(self):
            typed.defaults.__defaults__, typed.defaults.__kwdefaults__ = (5,), {"c": 6}
            gc.collect()
            return 1

    assert typed.defaults(Meddler()) == (1, [], 3)
    assert typed.defaults(a=2) == (2, 5, 6)


def test_more_parameters_than_the_stack_has_room_for(typed):
    assert typed.many(*range(70)) == tuple(range(70))
    assert typed.many(*range(68), a68=0) == (*range(68), 0, -1)


def test_a_traceback_may_have_one_line_several_times(typed):
    for _ in range(2):
        with pytest.raises(ZeroDivisionError) as caught:
            typed.recurse(2)
        assert [frame.name for frame in traceback.extract_tb(caught.tb)[1:]] == [
            "typed.recurse"
        ] * 3
        traceback.clear_frames(caught.tb)


@pytest.mark.parametrize("name", ["strided", "rows", "columns"])
def test_an_array_is_viewed_as_its_buffer_would_be(typed, name):
    class ByProtocol(np.ndarray):
        pass

    def observe(given):
        view, *strides = getattr(typed, name)(given)
        seen = memoryview(view)
        return view.base is given, strides, seen.tolist(), seen.readonly, seen.format

    whole = np.arange(24.0).reshape(4, 6)
    unaligned = np.zeros(49, np.uint8)[1:].view(float).reshape(2, 3)
    arrays = [whole, whole[::2], whole[:1], whole[::4], whole[:, :1], whole[:0], whole[::-1, ::-1]]
    arrays += [whole[0], whole[0][:, None], whole.astype(">f8"), whole.astype(int), unaligned]
    arrays += [np.broadcast_to(whole[0], (2, 6)), np.broadcast_to(whole, (4, 6)), np.array(1.0)]
    for given in [*arrays, *(it.T for it in arrays)]:
        before = sys.getrefcount(given)
        assert outcome(observe, given) == outcome(observe, given.view(ByProtocol)), given
        assert sys.getrefcount(given) == before


def test_a_short_call_matches_as_the_general_one_does(typed):
    def plain(a, b=2.5, c=(), /, d=True):
        return a, float(b), c, d

    # The first call makes the plan, so the second round takes the short path.
    for count, names in [*itertools.product(range(6), ["", "a", "d", "e", "de"])] * 2:
        values, keywords = [1, 2, (3,), False, 5][:count], dict.fromkeys(names, False)
        ours, theirs = (functools.partial(it, **keywords) for it in (typed.short, plain))
        assert outcome(ours, *values) == outcome(theirs, *values), (count, names)


def test_an_instance_in_reused_memory_starts_as_zeros(typed):
    # Without a GIL, each thread counts references to a type by itself until a collection.
    gc.collect()
    before = sys.getrefcount(typed.Bare)
    for _ in range(3):
        first, second = typed.Bare(), typed.Bare()
        assert (first.narrow, first.single, second.wide) == (0, 0, 0)
        first.wide, first.single, first.narrow, second.wide = 3, 1.5, -1, 4
        assert (first.narrow, first.single, first.wide) == (-1, 1.5, 3)
        del first, second
    gc.collect()
    after = sys.getrefcount(typed.Bare)
    assert after == before


def test_a_result_that_is_replaced_is_released(typed):
    value = object()
    before = sys.getrefcount(value)
    assert typed.returns_twice([value]) == [1]
    assert sys.getrefcount(value) == before
