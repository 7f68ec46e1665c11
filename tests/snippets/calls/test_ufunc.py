"""Ufuncs and gufuncs, against NumPy's."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hotloop as hl
from support import assert_same_bits, layouts

CODES = "bBhHiIlLefdFD"
SUBTRACT = hl.create_ufunc(
    "subtract", [f"{c}{c}->{c}" for c in CODES], "out0 = in0 - in1", doc="a-b"
)
DIVMOD = hl.create_ufunc("divmod", ["ll->ll"], "out0 = in0 / in1; out1 = in0 % in1")
RANDOM = np.random.default_rng(0)


def outcome(function, *args, **kwargs):
    try:
        return function(*args, **kwargs)
    except TypeError:
        return np.array("TypeError")


def test_attributes():
    assert (SUBTRACT.nin, SUBTRACT.nout, SUBTRACT.nargs) == (2, 1, 3)
    assert (SUBTRACT.__name__, SUBTRACT.__doc__, SUBTRACT.types[0]) == ("subtract", "a-b", "bb->b")


def test_a_loop_can_have_its_own_routine_and_sees_its_types():
    sizes = "out0 = sizeof(in0_type) * 10 + sizeof(out0_type)"
    probe = hl.create_ufunc(
        "probe", ["h->i", ("d->b", "out0 = twice(in0)")], sizes, "#define twice(x) 2*x"
    )
    assert_same_bits(probe(np.int8([1])), np.int32([24]))
    assert_same_bits(probe(np.float32([4])), np.int8([8]))
    with pytest.raises(
        TypeError, match=r"no loop for the input types \(complex128\); its loops take \("
    ):
        probe(np.array([1j]))


def test_every_pair_of_types_promotes_as_in_numpy():
    for a, b in itertools.product(CODES, "?" + CODES):
        x, y = np.array([5, 100, 3], a), np.array([1, 0, 7], b)
        assert_same_bits(SUBTRACT(x, y), np.subtract(x, y))


@pytest.mark.filterwarnings("ignore::numpy.exceptions.ComplexWarning")
@pytest.mark.parametrize("casting", ["no", "equiv", "safe", "same_kind", "unsafe"])
def test_dtype_out_and_casting(casting):
    for given, other in itertools.product(
        ["u1", "i4", ">f4", "f8", "c8"], ["i2", "f2", "f4", "c16"]
    ):
        x = np.array([5.5, 100, 3]).astype(given)
        for keywords in [lambda: {"dtype": other}, lambda: {"out": np.zeros(3, other)}]:  # noqa: B023
            ours, theirs = (
                outcome(f, x, x[::-1], casting=casting, **keywords())
                for f in (SUBTRACT, np.subtract)
            )
            assert_same_bits(ours, theirs)


def test_where_leaves_other_elements_alone(tier):
    subtract = tier(hl.create_ufunc("subtract", ["dd->d"], "out0 = in0 - in1"))
    x = RANDOM.normal(size=(5, 70))
    for mask in [x > 0, x[0] > 0, False, np.True_, [[True], [False], [True], [True], [False]]]:
        expected = np.subtract(x, 1, out=np.full_like(x, 9), where=mask)
        assert_same_bits(subtract(x, 1, out=np.full_like(x, 9), where=mask), expected)
    with pytest.raises(TypeError, match="'where' must be an array of bool"):
        subtract(x, 1, where=x)


def test_scalars_sequences_and_several_outputs():
    assert type(SUBTRACT(3, 1.5)) is np.float64
    assert_same_bits(SUBTRACT(3, 1, dtype="u1"), np.subtract(3, 1, dtype="u1"))
    assert_same_bits(SUBTRACT([3, 4], (1, 1)), [2, 3])
    assert SUBTRACT(np.ones((3, 4), order="F"), 1).flags.f_contiguous
    remainder = np.empty(2, "i8")
    results = DIVMOD(np.array([7, 9]), 4, out=(None, remainder))
    assert results[1] is remainder
    assert_array_equal(results, [[1, 2], [3, 1]])
    assert_array_equal(DIVMOD(np.array([7, 9]), 4, remainder), [[1, 2], [3, 1]])


@pytest.mark.parametrize("ops", [[], ["fx->f"], ["ff->f", "f->f"], ["->f"]])
def test_bad_ops(ops):
    with pytest.raises(ValueError, match="bad: "):
        hl.create_ufunc("bad", ops, "out0 = in0")


@pytest.mark.parametrize("shape", [(9,), (1, 4), (20, 3), (3, 200), (200, 40), (4, 0, 2)])
def test_folds_go_from_the_left(shape):
    x = RANDOM.normal(size=shape).astype("f4")
    for axis, view in itertools.product(range(x.ndim), [x, np.asfortranarray(x)]):
        assert_same_bits(SUBTRACT.accumulate(view, axis), np.subtract.accumulate(x, axis))
        variants = [{"initial": 2}, {"initial": 0, "where": x > 0, "keepdims": True}]
        for keywords in variants + [{}, {"dtype": "f8"}] * (shape[axis] > 0):
            assert_same_bits(
                SUBTRACT.reduce(view, axis, **keywords), np.subtract.reduce(x, axis, **keywords)
            )


def test_reduce_over_several_axes_and_into_out():
    x, out = np.arange(24).reshape(2, 3, 4), np.empty(3)
    assert SUBTRACT.reduce(x, None) == np.subtract.reduce(x.ravel())
    assert SUBTRACT.reduce(x, (2, 0), out=out) is out
    assert_array_equal(out, np.subtract.reduce(x.transpose(0, 2, 1).reshape(8, 3)))
    with pytest.raises(ValueError, match="no identity"):
        SUBTRACT.reduce(np.empty(0))
    with pytest.raises(np.exceptions.AxisError):
        SUBTRACT.reduce(x, 3)
    with pytest.raises(ValueError, match="binary functions with one output"):
        DIVMOD.reduce(x)


def test_a_fold_moves_to_the_loop_of_its_result():
    divide = hl.create_ufunc("divide", ["ll->d", "dd->d"], "out0 = (double)in0 / in1")
    assert_same_bits(divide.accumulate(np.arange(1, 5)), np.divide.accumulate(np.arange(1, 5)))
    assert SUBTRACT.reduce(np.arange(3), initial=0, where=[1, 0, 1]) == -2


def test_reduceat_and_outer():
    x = RANDOM.normal(size=(8, 9))
    for axis, indices in itertools.product((0, 1), ([0, 4, 1, 5, 5, 7], [3], [])):
        assert_same_bits(
            SUBTRACT.reduceat(x, indices, axis), np.subtract.reduceat(x, indices, axis)
        )
    with pytest.raises(IndexError, match="index 8"):
        SUBTRACT.reduceat(x, [0, 8])
    assert_same_bits(SUBTRACT.outer(x, [1, 2]), np.subtract.outer(x, [1, 2]))


@pytest.mark.parametrize(
    "indices",
    [[0, 0, -1, 0], ([1, 1, 2], [0, 0, 3]), (slice(None), [2, 2]), np.eye(3, 4, dtype=bool), 1, []],
)
def test_at_applies_once_for_each_occurrence(indices):
    negate = hl.create_ufunc("negate", ["d->d"], "out0 = -in0")
    for _, ours in layouts(np.arange(12.0).reshape(3, 4)):
        theirs = np.arange(12.0).reshape(3, 4)
        for subtract, negative, a in [(SUBTRACT, negate, ours), (np.subtract, np.negative, theirs)]:
            subtract.at(a, indices, a[indices] / 4)
            subtract.at(a, indices, 1)
            negative.at(a, indices)
        assert_array_equal(ours, theirs)


def test_at_checks_its_indices_first():
    x = np.zeros(3)
    with pytest.raises(IndexError):
        SUBTRACT.at(x, [0, 3], 1)
    assert not x.any()


def running_total():
    operation = "y[0] = 0; for (int k = 0; k < x.size(); k++) y[k + 1] = y[k] + x[k] * scale;"
    return hl.ElementwiseKernel("T(n) x, T scale", "T(n+1) y", operation, "running")


def test_core_dimensions(tier):
    x, scale = RANDOM.normal(size=(4, 1, 6)), np.arange(3.0)
    expected = np.cumsum(np.insert(x, 0, 0, axis=-1) * scale[:, None], axis=-1)
    kernel = tier(running_total())
    for _, view in [("plain", x), *layouts(x)]:
        assert_array_equal(kernel(view, scale), expected)
    assert_array_equal(kernel(np.empty((2, 0)), 1), [[0], [0]])
    assert "iterations at a time: running: operation, line 1" in str(kernel.explain(x, 1))


def test_axis_and_axes():
    x = RANDOM.normal(size=(4, 5))
    expected, out = np.cumsum(np.insert(x, 0, 0, axis=0), axis=0), np.empty((5, 5))
    assert_array_equal(running_total()(x, 1, axis=0), expected)
    assert_array_equal(running_total()(x, 1, axes=[0, (), (1,)]), expected.T)
    assert running_total()(x, 1, out=out, axis=0) is out
    assert_array_equal(out, expected)
    operation = """
        const int m = a.shape()[0], n = a.shape()[1], p = b.shape()[1];
        for (int r = 0; r < m; r++) for (int s = 0; s < p; s++) {
            T total = 0;
            for (int k = 0; k < n; k++) total += a[r * n + k] * b[k * p + s];
            c[r * p + s] = total;
        }"""
    matmul = hl.ElementwiseKernel("T(m, n) a, T(n, p) b", "T(m, p) c", operation)
    a, b, axes = RANDOM.normal(size=(2, 7, 3)), RANDOM.normal(size=(4, 3)), [(0, 2), (1, 0), (2, 0)]
    assert_allclose(matmul(a, b, axes=axes), np.matmul(a, b, axes=axes), strict=True)
    with pytest.raises(ValueError, match="core dimension 0 of 'b' has length 4, but must have 3"):
        matmul(a, b)
    with pytest.raises(ValueError, match="'b' has 1 dimensions, but needs at least 2"):
        matmul(a, b[0])
    with pytest.raises(TypeError, match="use 'axes'"):
        matmul(a, b, axis=0)


def test_a_gufunc_keeps_what_it_does_not_write_and_checks_its_indices():
    first = hl.ElementwiseKernel("T(n) x, int64 k", "T(n) y", "y[0] = x[k]")
    x = np.arange(6.0).reshape(2, 3)
    assert_array_equal(first(x, 2, out=np.full((2, 3), 9.0)), [[2, 9, 9], [5, 9, 9]])
    with pytest.raises(IndexError, match="index 3"):
        first(x, 3)
