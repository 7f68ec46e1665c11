"""`vectorize`, against NumPy's ufuncs and the undecorated function."""

import functools
import inspect
import math
import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from hotloop import _folds
from support import assert_same_bits, layouts

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(6, 70))


def minus(a, b):
    """The difference."""
    return a - b


def plus(a, b):
    return a + b


TYPED = hl.vectorize(["i4(i4, i4)", hl.int64(hl.int64, hl.int64), "f4(f4, f4)", "f8, f8"])(minus)


def test_it_looks_like_a_ufunc_and_like_its_function():
    assert (TYPED.nin, TYPED.nout, TYPED.signature, TYPED.identity) == (2, 1, None, None)
    assert TYPED.types == ["ii->i", "ll->l", "ff->f", "dd->d"]
    assert (TYPED.__name__, TYPED.__doc__, TYPED.py_func) == ("minus", "The difference.", minus)
    assert inspect.signature(TYPED) == inspect.signature(minus)


def test_branches_loops_and_math_in_any_layout(tier):
    def escape(x, steps):
        z = 0.0
        for step in range(steps):
            z = z * z + x
            if abs(z) > 2:
                return step + math.floor(z)
        return 1 / x if x != 0 else 0

    ufunc, expected = tier(hl.vectorize(escape)), np.vectorize(escape, otypes="d")(X, 9)
    for _, view in [("plain", X), *layouts(X)]:
        assert_same_bits(ufunc(view, 9), expected)


def test_without_signatures_a_call_compiles_for_types_that_no_earlier_loop_holds():
    ufunc = hl.vectorize(minus)
    assert ufunc.types == []
    for dtype in ["i8", "f4", "c8", "f8"]:
        x = np.arange(3).astype(dtype)
        assert_same_bits(ufunc(x, x[::-1]), x - x[::-1])
    assert type(ufunc(3, 1.5)) is np.float64
    assert ufunc.types == ["ll->l", "ff->f", "FF->F", "dd->d"]
    assert_same_bits(ufunc([3, 4], 1, dtype="f4"), np.float32([2, 3]))


def test_without_signatures_calls_reuse_the_loops_that_numbas_do():
    def outcomes(tool):
        ufunc = tool.vectorize(lambda a, b: a * b)
        compiled = tool.njit(lambda a: ufunc(a[0], a[0]))
        small, single, large = np.int8([100]), np.float32([0.1]), np.int64([2**62])
        yield ufunc(single, single)
        yield from (ufunc(single, 0.1), ufunc(small, small), ufunc(small, 0.1))
        yield from (compiled(np.ones(1)), ufunc(large, large), compiled(large), ufunc(large, 4))
        with np.errstate(over="raise"):
            yield ufunc(large, large)
        yield from (pickle.loads(pickle.dumps(ufunc))(large, large), ufunc.reduce(small))
        yield np.array(ufunc.types)

        @tool.guvectorize("(n)->()")
        def difference(x, out):
            out[0] = x[0] - x[1]

        for dtype in np.float64, np.uint8:
            yield difference(np.array([1, 2], dtype), np.zeros(()))

    numba = pytest.importorskip("numba")
    for ours, theirs in zip([*outcomes(hl)], outcomes(numba), strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_python_scalars_are_weak_only_for_a_loop_that_exists():
    assert_same_bits(hl.vectorize(plus)(np.float32([1]), 0.5), np.float64([1.5]))
    ufunc = hl.vectorize(["i1(i1, i1)", "f4(f4, f4)", "f8(f8, f8)"])(plus)
    assert_same_bits(ufunc(np.float32([1]), 0.5), np.float32([1.5]))
    with pytest.raises(OverflowError):
        ufunc(np.int8([1]), 256)


def test_every_float16_has_numpys_bits():
    x = np.arange(1 << 16, dtype="u2").view("f2")
    with np.errstate(all="ignore"):
        assert_same_bits(hl.vectorize(plus)(x, x[::-1]), x + x[::-1])
    assert_same_bits(hl.vectorize(lambda a: a)(x), x)


def test_the_first_signature_that_is_safe_runs():
    for a, b, result in [
        ("i2", "u1", "i4"),
        ("u4", "i4", "i8"),
        ("f2", "f4", "f4"),
        ("f4", "i4", "f8"),
    ]:
        assert_same_bits(TYPED(np.array([7], a), np.array([2], b)), np.array([5], result))
    with pytest.raises(TypeError, match="no loop for the input types"):
        TYPED(X, 1j)


def test_numpys_keywords():
    calls = [
        lambda f: f(X, 1, out=np.zeros(X.shape, "f4"), where=X > 0),
        lambda f: f(X, X[0], dtype="i8", casting="unsafe"),
        lambda f: f(X, 2, signature="ff->f"),
        lambda f: f(X, 2, signature=(None, None, np.float32)),
        lambda f: f(X, 2, order="F"),
        lambda f: f(X.T, 2, order="C"),
        lambda f: f(X.T, 2),
    ]
    for call in calls:
        assert_same_bits(call(TYPED), call(np.subtract))
        assert call(TYPED).strides == call(np.subtract).strides
    with pytest.raises(TypeError, match="no loop that matches"):
        TYPED(1.0, 2.0, signature="fd->d")
    with pytest.raises(TypeError, match="need core dimensions"):
        TYPED(X, X, axis=0)


def test_division_follows_numpy_unless_told_otherwise():
    def divide(a, b):
        return a / b + a // b

    assert_array_equal(hl.vectorize(divide)(np.array([1.0, -1]), 0), [np.inf, -np.inf])
    with pytest.raises(ZeroDivisionError):
        hl.vectorize(error_model="python")(divide)(X, 0)


def test_the_methods_fold_from_the_left():
    lazy, indices = hl.vectorize(minus), [0, 3, 3, 1]
    for ufunc in (TYPED, lazy):
        assert_same_bits(ufunc.reduce(X, 1), np.subtract.reduce(X, 1))
        assert_same_bits(ufunc.accumulate(X), np.subtract.accumulate(X))
        assert_same_bits(ufunc.reduceat(X, indices), np.subtract.reduceat(X, indices))
        assert_same_bits(ufunc.outer(X[0], [1, 2]), np.subtract.outer(X[0], [1, 2]))
        ours, theirs = X.copy(), X.copy()
        ufunc.at(ours, indices, 1), np.subtract.at(theirs, indices, 1)
        assert_same_bits(ours, theirs)
    assert_same_bits(hl.vectorize(minus).reduce(np.int8([-100, 100, 100])), np.int64(-300))


def test_an_identity_makes_a_tree_that_threads_do_not_change(tier):
    add, x = tier(hl.vectorize(identity=0)(plus)), np.full(10**6, 1 / 255, "f4")
    assert f"{add.reduce(x):.6}" == "3921.57"
    with hl.num_threads(1):
        alone = add.reduce(x)
    assert_same_bits(add.reduce(x), alone)
    assert add.reduce(x[:0]) == 0
    for options in [{"axis": None}, {"axis": 1, "where": X > 0, "initial": 3, "keepdims": True}]:
        assert_allclose(add.reduce(X, **options), np.add.reduce(X, **options), strict=True)


def larger(a, b):
    if a > b:
        return a
    return b


def larger_unless_nan(a, b):
    if b > a:
        a = b
    return a


#: A function, an identity, a dtype, and whether `reduce` may use a tree.
FOLDS = [
    (lambda a, b: a + b * b, 0, "f8", False),
    (lambda a, b: a * 31 + b, 1, "i8", False),
    (lambda a, b: a + (b > 0), 0, "i8", False),
    (lambda a, b: a + a, 1, "i8", False),
    (lambda a, b: a and b, 1, "i8", False),
    (lambda a, b: a if a > b or b > 5 else b, 0, "i8", False),
    (lambda a, b: a + np.int8(b), 0, "i8", False),
    (larger, -math.inf, "f8", False),
    (larger, -99, "i8", True),
    (larger_unless_nan, -math.inf, "f4", True),
    (lambda a, b: min(a, b), math.inf, "f8", True),
    (lambda a, b: np.maximum(a, b), -math.inf, "f8", True),
    (lambda a, b: np.fmin(a, b), math.inf, "f8", True),
    (lambda a, b: b + a, 0, "u1", True),
    (plus, 0, "f4", True),
    (plus, 0, "c16", True),
    (lambda a, b: a * b, 1, "c16", True),
    (lambda a, b: a ^ b, 0, "i4", True),
    (lambda a, b: a or b, False, "?", True),
    (lambda a, b: a != 0 and b != 0, 1, "i8", True),
]


@pytest.mark.parametrize(("function", "identity", "dtype", "is_tree"), FOLDS)
def test_an_identity_gives_the_fold_from_the_left(function, identity, dtype, is_tree):
    dtype = np.dtype(dtype)
    ufunc = hl.vectorize([f"{dtype}({dtype}, {dtype})"], identity=identity)(function)
    rows = (X[:, :40] * 9).astype("i8").astype(dtype)
    if dtype.kind == "f":
        rows[::2, :37:3] = np.nan
    with np.errstate(over="ignore"):
        step = lambda a, b: np.array(function(a, b)).astype(dtype)[()]  # noqa: E731
        expected = [functools.reduce(step, row, dtype.type(identity)) for row in rows]
        unseeded = [functools.reduce(step, row) for row in rows]
    tolerance = 1e-12 if dtype.kind == "c" else 0
    for result in ufunc.reduce(rows, 1), ufunc.reduce(da.from_array(rows, 3), 1).compute():
        assert_allclose(result, expected, tolerance)
    assert_allclose(ufunc.reduce(rows, 1, initial=None), unseeded, tolerance)
    assert (_folds.tree_for(ufunc, dtype, identity) is not None) == is_tree


@pytest.mark.parametrize("dtype", ["i2", "i4", "i8"])
def test_an_unsafe_cast_of_a_result_is_numpys(dtype):
    x, out = np.array([np.nan, np.inf, -1e30, 3e9, -2.5]), np.zeros(5, dtype)
    hl.vectorize(["f8(f8)"])(lambda a: a)(x, out, casting="unsafe")
    with np.errstate(invalid="ignore"):
        assert out.tolist() == x.astype(dtype).tolist()


def test_a_maximum_has_the_zero_of_the_fold_from_the_left():
    ufunc = hl.vectorize(["f8(f8, f8)"], identity=-math.inf)(lambda a, b: max(a, b))
    rows = np.random.default_rng(0).choice([-1.0, -1.0, -1.0, 0.0, -0.0], (40, 300))
    assert np.signbit(ufunc.reduce(rows, 1)).tolist() == [np.signbit(max(row)) for row in rows]


def test_a_reorderable_function_sees_only_the_users_values():
    @hl.vectorize(["i8(i8, i8)"], identity="reorderable")
    def largest(a, b):
        assert a < 0
        assert b < 0
        return max(a, b)

    x = -RANDOM.integers(1, 1000, (700, 3))
    for axis in (0, 1, None):
        assert_same_bits(largest.reduce(x, axis), x.max(axis))
    with pytest.raises(ValueError, match="no identity"):
        largest.reduce(x[:0])


class TooLarge(Exception):
    pass


def test_the_exception_at_the_lowest_index_arrives_with_its_line(tier):
    def checked(x):
        if x > 5000:
            raise TooLarge("too large", x)
        return x

    with pytest.raises(TooLarge) as caught:
        tier(hl.vectorize(checked))(np.arange(10**6))
    assert caught.value.args == ("too large", 5001)
    assert "raise TooLarge" in str(caught.traceback[-1].statement)


def test_it_calls_compiled_functions_and_they_call_it():
    @hl.njit
    def cube(x):
        return x * x * x

    @hl.vectorize
    def shifted(x, by):
        return cube(x) + by

    @hl.njit
    def both(x):
        return shifted(x, x[0]) + shifted(2.0, 1.0)

    assert_same_bits(both(X), X * X * X + X[0] + 9)


def test_printing_and_random_numbers_keep_their_order(capsys):
    @hl.njit
    def seed(value):
        np.random.seed(value)

    @hl.vectorize
    def noisy(x):
        return x + np.random.random()

    @hl.vectorize
    def shown(x):
        if x % 50_000 == 0:
            print(x)
        return x

    seed(1)
    x = np.arange(200_000)
    assert_same_bits(noisy(x), x + np.random.RandomState(1).random(len(x)))
    shown(x)
    assert capsys.readouterr().out.split() == ["0", "50000", "100000", "150000"]
    assert "threads: 1" in str(noisy.explain(x))


def test_explain_shows_lanes_for_math():
    @hl.vectorize
    def wave(x):
        return math.sin(x) * np.exp(-x) if x > 0 else 0.0

    text = str(wave.optimize().explain(X))
    assert "wave(x: float64, out: float64)" in text
    assert " lanes" in text


@hl.vectorize
def importable(x):
    return -x


def test_pickling():
    assert pickle.loads(pickle.dumps(importable)) is importable
    factor = 3
    scaled = hl.vectorize(["f4(f4, f4)"], identity=0)(lambda a, b: a + factor * b)
    copy = pickle.loads(pickle.dumps(scaled))
    assert (copy(1, np.float32(2)), copy.types, copy.identity) == (7, ["ff->f"], 0)


def test_what_cannot_be_compiled_fails_when_it_is_called():
    broken = hl.vectorize(["f8(f8)"])(lambda x: x.nothing)
    for _ in range(2):
        with pytest.raises(hl.CompileError, match=r"x\.nothing"):
            broken(X)
    with pytest.raises(hl.CompileError, match="use guvectorize"):
        hl.vectorize(lambda x: (x, x))(X)


@pytest.mark.parametrize(
    ("signatures", "options", "error", "message"),
    [
        (["f8(f8)"], {}, TypeError, "has 2 parameter"),
        (["f8(f8[:], f8)"], {}, TypeError, "use guvectorize"),
        (["void(f8, f8)"], {}, TypeError, "must return a number"),
        ([], {"target": "tpu"}, ValueError, "unsupported target"),
        ([], {"identity": "zero"}, ValueError, "invalid identity"),
    ],
)
def test_bad_decorations(signatures, options, error, message):
    with pytest.raises(error, match=message):
        hl.vectorize(signatures, **options)(plus)


def test_an_added_loop_takes_the_arguments_that_can_be_cast_to_it_safely():
    third = hl.vectorize(lambda x: x / 3)
    third.add("float32(int32)")
    assert third.types == ["i->f"]
    in_function = hl.njit(lambda a: third(a))
    # As in Numba, a compiled caller takes only a loop for its very types.
    for call, expected in (third, "ffd"), (in_function, "dfd"):
        assert "".join(call(np.ones(2, dtype)).dtype.char for dtype in "hil") == expected
    third.disable_compile()
    assert third.types == ["i->f", "l->d", "h->d"]
    with pytest.raises(RuntimeError, match="compilation disabled"):
        third.add("float64(float64)")
