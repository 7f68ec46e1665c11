"""`with objmode` blocks give what the undecorated function gives."""

import traceback
import warnings

import numpy as np
import pytest

import hotloop as hl
from hotloop.typed import Dict

VECTOR = hl.float64[:]
SEEN = []


def test_variables_go_in_and_out():
    offsets = {"low": -1}

    def function(a, n):
        fresh, counts, total = np.zeros(3), Dict.empty(hl.int64, hl.int64), 0.0
        for i in range(n):
            if i == 2:
                late = "late"
            with hl.objmode(total="float64", tail=VECTOR, pair="Tuple((int32, unicode_type))"):
                total += sum(sorted(value for value in a if value > i)) + offsets["low"]
                a[0] += 1
                fresh[i] = counts[i] = i + 1
                tail = np.broadcast_to(a[1:], (2,))
                pair = i, late if i == 2 else "early"
            a[1] += a[0] + fresh[i]
        return total, list(tail * 0), pair, list(fresh), len(counts), list(a)

    compiled = hl.njit(function)
    for each in compiled, compiled.optimize():
        assert each(np.arange(3.0), 3) == function(np.arange(3.0), 3)
        offsets["low"] = -5


def test_an_argument_is_itself_and_may_be_kept():
    @hl.njit
    def keep(a):
        with hl.objmode:
            SEEN.extend([a, a[1:]])
            warnings.warn("kept", stacklevel=1)

    a = np.arange(3)
    with pytest.warns(match="kept") as caught:
        keep(a)
    assert SEEN[0] is a
    assert SEEN.pop().base is a
    assert (caught[0].filename, caught[0].lineno) == (__file__, keep.__code__.co_firstlineno + 4)


def test_a_gufunc_sees_what_a_block_writes():
    @hl.guvectorize(["void(float64[:], float64[:])"], "(n)->(n)")
    def ordered(x, out):
        with hl.objmode():
            out[:] = sorted(x.tolist())

    x = np.random.default_rng(0).normal(size=(3, 4))
    np.testing.assert_array_equal(ordered(x), np.sort(x))


def test_exceptions_and_wrong_types():
    @hl.njit
    def look_up(key):
        with hl.objmode(found="int64[:]"):
            found = {0: np.arange(2), 1: np.ones(2), 2: None}[key]
        return found

    @hl.njit
    def guarded(key):
        try:
            return len(look_up(key))
        except KeyError:
            return -1

    assert (guarded(0), guarded(3)) == (2, -1)
    with pytest.raises(KeyError) as raised:
        look_up(3)
    assert "np.arange(2)" in traceback.extract_tb(raised.tb)[-1].line
    for key in 1, 2:
        with pytest.raises(TypeError):
            look_up(key)


def test_other_context_managers():
    @hl.njit
    def ratio(a):
        with np.errstate(divide="ignore"), hl.parallel_chunksize(2):
            return 1 / a

    assert ratio(np.array([0.0, 2.0])).tolist() == [np.inf, 0.5]


def undeclared(x):
    with hl.objmode():
        y = x
    return y


def unassigned(x):
    with hl.objmode(y="int64"):
        print(x)


def leaves(x):
    with hl.objmode():
        return x


def takes_list(x):
    items = [x]
    with hl.objmode():
        items.append(x)


def misspelt(x):
    with hl.objmode(y="integer"):
        y = x
    return y


def traps(x):
    with np.errstate(all="raise"):
        return x


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (undeclared, "gives no type for it"),
        (unassigned, "does not assign"),
        (leaves, "cannot be left"),
        (takes_list, "only a copy"),
        (misspelt, "is not a type"),
        (traps, "takes only"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(hl.CompileError, match=message):
        hl.njit(function)(1)
