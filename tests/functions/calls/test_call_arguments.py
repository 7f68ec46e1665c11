"""What compiled functions take from Python and give back."""

import array
import collections
import enum
import math
import operator

import numpy as np
import pytest
from numpy.testing import assert_equal

import hotloop as hl
from support import layouts

Point = collections.namedtuple("Point", "x y")
PARTICLE = np.dtype([("tag", "u1"), ("mass", "f8"), ("at", "f4", (3,))])


class Level(enum.IntEnum):
    HIGH = 7


class Metres(float):
    pass


class Tagged(np.ndarray):
    pass


@hl.njit
def same(x):
    return x


@hl.njit
def total(a):
    result = 0.0
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            result += a[i, j] * (i + 2 * j)
    return result


@hl.njit
def double(a):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] *= 2


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, False, 0, -(2**63), 2**63 + 1, 2**64 - 1, -0.0, math.inf, 1.5 - 2j),
        *("", "naïve", (), (1, (2.5, None, "a")), Point(1, 2.5), Point(Point(1, 2), True)),
        *(range(9, 2, -3), slice(1, None, 2), np.dtype("i2"), np.sum, math.sqrt, ValueError, Point),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
def test_a_value_comes_back_as_it_went(value):
    assert repr(same(value)) == repr(value)


@pytest.mark.parametrize("code", "?bhilqBHILQfdFD")
def test_numpy_scalars_keep_their_type_inside_and_come_back_as_python_numbers(code):
    value = np.array(-3).astype(code)[()]
    assert hl.typeof(value) == hl.from_dtype(value.dtype)
    assert repr(same(value)) == repr(value.item())


def test_subclasses_of_numbers_are_numbers():
    assert repr(same((Level.HIGH, Metres(2)))) == "(<Level.HIGH: 7>, 2.0)"


@pytest.mark.parametrize("value", [2**64, -(2**63) - 1, (1, 10**400), [2**70], range(2**70)])
def test_an_integer_that_does_not_fit_is_refused(value):
    with pytest.raises(OverflowError):
        same(value)


def test_every_layout_is_read_and_written():
    x = np.arange(12.0).reshape(3, 4)
    for name, view in layouts(x):
        assert total(view) == total.py_func(x), name
        double(view)
        np.testing.assert_array_equal(view, 2 * x, name)
        assert same(view) is view, name
    assert total(np.broadcast_to(x[0], (3, 4))) == total.py_func(np.tile(x[0], (3, 1)))


@hl.njit
def write_then_read(target, source):
    target[0] = source[0] + 5
    return source[1]


def test_big_endian_arguments_may_overlap_unless_one_is_written():
    x = np.zeros(4, ">f8")
    assert hl.njit(lambda a, b: a[0] + b[0])(x[1:], x) == 0
    with pytest.raises(ValueError, match="overlaps another argument"):
        write_then_read(x[1:], x)
    write_then_read(x[2:], x[:2])
    assert x.tolist() == [0, 0, 5, 0]
    for a, b in (x[1:], x.view("u1")[7:]), (x.view("u1")[8:], x):
        with pytest.raises(ValueError, match="overlaps another argument"):
            write_then_read(a, b)


def misaligned(*shape):
    x = np.zeros(1 + 8 * np.prod(shape), "u1")[1:].view("f8").reshape(shape)
    assert not x.flags.aligned
    return x


def test_views_of_one_misaligned_array_share_their_elements():
    packed = np.zeros(4, [("flag", "u1"), ("value", "f8")])["value"]
    for x in (misaligned(4), packed):
        assert write_then_read(x[1:], x) == 5
        assert x.tolist() == [0, 5, 0, 0]


def test_blas_gets_aligned_operands():
    @hl.njit
    def products(a, out):
        return a[0] @ a[:, 1], a.T @ a[0], np.dot(a, a.T, out)

    a, out = misaligned(9, 9), misaligned(9, 9)
    a.flat = range(81)
    assert_equal(products(a, out), products.py_func(a.copy(), None))
    assert_equal(out, a @ a.T)


def test_a_read_only_array_cannot_be_written():
    x = np.ones((2, 2))
    x.flags.writeable = False
    with pytest.raises(hl.CompileError, match="read-only"):
        double(x)
    assert not hl.njit(lambda a: a[1:])(x).flags.writeable


@pytest.mark.parametrize("x", [np.array(2.5), np.ones((0, 3)), np.ones(3).view(Tagged)], ids=repr)
def test_unusual_arrays_come_back_as_themselves(x):
    assert same(x) is x


def test_a_masked_array_is_refused():
    with pytest.raises(TypeError, match="mask"):
        same(np.ma.array([1.0, 2.0], mask=[True, False]))


def test_buffers_are_arrays():
    last = hl.njit(lambda a: a[len(a) - 1])
    buffers = b"abc", bytearray(b"abc"), memoryview(b"abc"), array.array("d", [1, 99])
    assert [last(buffer) for buffer in buffers] == [99] * 4

    @hl.njit
    def clear(a):
        a[0] = 0

    clear(buffers[1])
    assert buffers[1] == b"\0bc"


def test_a_buffer_has_not_the_operators_of_an_array():
    operators = (lambda b: b + b), (lambda b: b == b), (lambda b: -b)
    for function in *operators, (lambda b: abs(b)), (lambda b: operator.add(b, b)):
        with pytest.raises(hl.CompileError, match="operators cannot be compiled for a bytearray"):
            hl.njit(function)(bytearray(b"ab"))

    def as_numbers(b):
        total = (np.asarray(b) // 2 + b * np.ones(2, np.uint8)).sum() + np.negative(b)[0]
        return total, bool(b), not b, isinstance(b, np.ndarray), np.sum(np.abs(b))

    assert hl.njit(as_numbers)(bytearray(b"ab")) == as_numbers(bytearray(b"ab"))


@pytest.mark.parametrize("buffer", [bytearray(b"ab"), array.array("B", b"ab")])
def test_a_buffer_whose_slices_are_copies_is_not_sliced(buffer):
    assert same(buffer) is buffer
    with pytest.raises(hl.CompileError, match="a slice of a bytearray"):
        hl.njit(lambda b: b[1:])(buffer)


def test_a_memoryview_is_returned_as_python_returns_it():
    buffer = memoryview(b"abcdef")
    ours, theirs = parts_of_buffer(buffer), parts_of_buffer.py_func(buffer)
    assert ours[0] is buffer
    assert [(type(it), list(it)) for it in ours] == [(type(it), list(it)) for it in theirs]


@hl.njit
def parts_of_buffer(b):
    return b, b[1:4], b[::-2], b[4:0:-1], b[6:], b[3:1], b[2:][1:2], np.asarray(b), [b][0]


def test_a_buffer_is_not_shown_as_an_array():
    shows = (lambda b: str(b)), (lambda b: print(1, (b, 2))), (lambda b: f"{b!r}")
    for function in *shows, (lambda b: format(b)), (lambda b: "{}".format(b)):  # noqa: UP032
        with pytest.raises(hl.CompileError, match="cannot be printed or formatted"):
            hl.njit(function)(bytearray(b"ab"))


def test_structured_arrays_and_their_records():
    @hl.njit
    def weigh(particles, other):
        other.mass = 9
        particles[0].at[2] = particles[1].mass
        return particles[0]

    particles = np.array([(1, 2, (3, 4, 5)), (6, 7, (8, 9, 10))], PARTICLE)
    first = weigh(particles, particles[1])
    assert particles["mass"].tolist() == [2, 9]
    assert (first.dtype, first["at"].tolist()) == (PARTICLE, [3, 4, 9])


def test_functions_and_dtypes_are_arguments():
    apply = hl.njit(lambda f, x, dtype: np.full(1, f(x), dtype))
    assert repr(apply(math.sqrt, 9.0, np.int8)) == repr(np.array([3], np.int8))
    assert repr(apply(same, 9.0, np.dtype("f4"))) == repr(np.array([9], np.float32))


def test_lists_and_sets_are_copied_in_and_back():
    @hl.njit
    def grow(rows, alias, members):
        rows[0].append(3)
        alias.append([len(rows[0])])
        members.add(len(rows))
        members.discard(7)
        return rows, members

    row, members = [1, 2], {7, 8}
    rows = [row]
    result = grow(rows, rows, members)
    assert (rows, members) == ([[1, 2, 3], [3]], {2, 8})
    assert list(map(id, (*result, rows[0]))) == [id(rows), id(members), id(row)]
    assert hl.njit(lambda n: ([0.5] * n, {n}))(2) == ([0.5, 0.5], {2})


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ([], "empty list"),
        (set(), "empty set"),
        ([1, 2.0], "both int64 and float64"),
        ({1: 2}, "typed.Dict"),
        (object(), "an object of type 'object'"),
        (np.array([1], "m8[10s]"), "no multiple"),
        (np.array([None]), "dtype object"),
        (np.datetime64("2020", "10Y"), "datetime64"),
        (hl.typed.List(), "no type yet"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_has_no_type_is_refused(value, message):
    with pytest.raises(hl.CompileError, match=message) as caught:
        same(value)
    assert caught.value.__notes__ == ["in the argument 'x' of same()"]


def test_a_list_that_holds_itself_is_refused():
    (loop := []).append(loop)
    with pytest.raises(RecursionError):
        same(loop)


@hl.njit
def flexible(a, /, b, c=3, *rest, d, e=None):
    return a, b, c, rest, d, e


def test_arguments_bind_as_in_python():
    for args, kwargs in [
        ((1, 2), {"d": 4}),
        ((1,), {"e": 5.0, "d": 4, "".join(["b"]): 2}),
        ((1, 2, 3.5, "x", 6), {"d": 4}),
    ]:
        assert flexible(*args, **kwargs) == flexible.py_func(*args, **kwargs)
        assert flexible.__call__(*args, **kwargs) == flexible.py_func(*args, **kwargs)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flexible(1, 2), "missing the argument 'd'"),
        (lambda: flexible(1, 2, b=2, d=1), "multiple values for argument 'b'"),
        (lambda: flexible(b=2, a=1, d=1), "unexpected keyword argument 'a'"),
        (lambda: flexible(1, 2, d=1, rest=()), "unexpected keyword argument 'rest'"),
        (lambda: same(1, 2), "takes 1 positional"),
    ],
)
def test_a_call_that_does_not_bind_is_a_type_error(call, message):
    with pytest.raises(TypeError, match=message):
        call()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: flexible(1, 2, dd=1), "missing its argument 'd'"),
        (lambda: flexible(1, 2, b=2, d=1), "unexpected or repeated argument 'b'"),
        (lambda: flexible(1, 2, d=1, rest=()), "unexpected or repeated argument 'rest'"),
        (lambda: same(1, 2), "does not take 2 positional"),
    ],
)
def test_a_compiled_call_that_does_not_bind_is_refused(call, message):
    with pytest.raises(hl.CompileError, match=message):
        hl.njit(call)()


def test_more_arguments_than_fit_the_frame_on_the_stack():
    arrays = [np.full((1, 1, 2), k) for k in range(40)]
    assert hl.njit(lambda *a: a[39][0, 0, 1] + a[17][0, 0, 0])(*arrays) == 56
