"""A Cython module's parallel loops run in order if they would race, and share threads if not."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest

import hotloop as hl
from hotloop._cython import module


@pytest.fixture(scope="module")
def loops():
    source = Path(__file__).parent / "cython_modules" / "parallel_races.pyx"
    loaded = ModuleType(source.stem)
    module.execute(module.build(source, source.stem, module.Options(tier="baseline")).data, loaded)
    return loaded


RACING = (
    "one_element in_a_team a_c_array a_field_through_a_pointer a_global_in_a_callee a_copy "
    "a_table_on_the_heap a_c_function_of_the_index"
)
SHARED = "with_the_gil with_a_lock by_thread returning breaking from_a_caller_that_has_the_gil"


@pytest.mark.parametrize("name", [*RACING.split(), *SHARED.split()])
def test_only_a_loop_that_would_race_runs_in_order(loops, name):
    threads = 2 if name in SHARED.split() else 1
    seen = np.array([10**8 if threads == 2 else 10**6, 0, 0], "l")
    with hl.num_threads(2):
        assert getattr(loops, name)(np.zeros(2), seen) == 28
    assert seen[1:].sum() == threads


@pytest.mark.parametrize("name", ["through_views", "through_pointers", "through_slices"])
@pytest.mark.parametrize(("shift", "threads"), [(0, 2), (1, 1), (7, 1), (8, 2)])
def test_overlapping_arguments_run_in_order_if_their_iterations_meet(loops, name, shift, threads):
    ours, theirs = np.zeros(16), np.zeros(16)
    seen = np.array([10**8 if threads == 2 else 10**6, 0, 0], "l")
    with hl.num_threads(2):
        getattr(loops, name)(ours[shift:], ours, seen)
    for i in range(8):
        theirs[shift + i] = theirs[i] + 1
    assert (seen[1:].sum(), ours.tolist()) == (threads, theirs.tolist())


def test_a_loop_that_asks_for_the_default_keeps_to_the_limit_of_its_caller(loops):
    with hl.num_threads(37):
        assert [loops.threads_in_a_loop(wanted) for wanted in (True, False)] == [37, 1]


def test_each_call_raises_its_own_exception(loops):
    def call(name):
        with hl.num_threads(3), pytest.raises(ValueError, match=f"'{name}0'"):
            loops.parse(name)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(call, "abcdefgh" * 5))
