"""When memory is read, and which iteration and thread of a `prange` decide a value."""

import types
from pathlib import Path

import numpy as np
import pytest

import hotloop
from cython_oracle import cython_module
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_order")


@pytest.fixture(scope="module")
def expected(pytestconfig):
    return cython_module(pytestconfig, SOURCES, "order")


@pytest.fixture(scope="module", params=["baseline", "optimized"])
def actual(request):
    built = module.build(SOURCES / "order.pyx", "order", module.Options(tier=request.param))
    module.execute(built.data, loaded := types.ModuleType("order"))
    return loaded


@pytest.mark.parametrize(
    "case",
    [
        "Growing().push(5)",
        "Growing().replace()",
        "Growing().sums()",
        "through_pointer()",
        "sizes(1, 1, 1)",
        "with_part(1 + 3j)",
        "is_absent(None), is_absent(np.ones(1))",
        "absent_addresses(None, None, None)",
        "generators_see_what_is_added(7, set())",
        "generators_stay_lazy(3, Lazy(), ',')",
    ],
)
def test_as_in_cython(expected, actual, case):
    assert eval(case, vars(actual)) == eval(case, vars(expected))


@pytest.mark.parametrize("threads", [1, 2, 0])
@pytest.mark.parametrize(
    "case",
    [
        "find(np.arange(10.0), 3, threads)",
        "find(np.arange(10.0), 9, threads)",
        "find(np.arange(10.0), 11, threads)",
        "find(np.arange(100_000.0) % 999, 3, threads)",
        "find_struct(10, threads)",
        "find_in_team(9, threads), find_in_team(100, threads)",
    ],
)
def test_the_highest_iteration_that_assigns_decides(expected, actual, case, threads):
    """On one thread, Cython's build runs the iterations in order."""
    assert eval(case, vars(actual), {"threads": threads}) == eval(
        case, vars(expected), {"threads": 1}
    )


@pytest.mark.skipif(hotloop.get_num_threads() < 2, reason="needs two threads")
@pytest.mark.parametrize("function", ["chunks", "chunks_in_team", "chunks_of_callees"])
@pytest.mark.parametrize(("n", "chunk"), [(10, 1), (11, 3), (5, 100)])
def test_a_static_schedule_deals_out_its_chunks(expected, actual, function, n, chunk):
    assert getattr(actual, function)(n, chunk) == getattr(expected, function)(n, chunk)


@pytest.mark.skipif(hotloop.get_num_threads() < 2, reason="needs two threads")
def test_a_thread_gets_its_own_number_back_after_an_exception(expected, actual):
    assert actual.leaves_a_team(4) == expected.leaves_a_team(4) == 0


def test_none_is_checked_without_boundscheck(actual):
    """Cython's build crashes, and raises this with `nonecheck=True`."""
    with pytest.raises(TypeError, match="Cannot index None memoryview slice"):
        actual.unchecked(None, 100)
    actual.unchecked(None, 0)
    actual.unchecked(a := np.zeros(100), 100)
    assert a.tolist() == list(range(100))
