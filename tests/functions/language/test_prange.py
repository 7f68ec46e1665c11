"""Parallel loops: what they reduce, and what they keep private."""

import numpy as np
import pytest
from oracle import Programs

import hotloop as hl
from hotloop import prange

program = Programs()
# Small integers, so that sums are exact in any order.
DATA = np.random.default_rng(0).integers(-9, 9, (301, 5)).astype(float)


@program((DATA,), (DATA[:1],), (DATA[:0],), parallel=True)
def scalar_reductions(a):
    total, count, product, low, high, mixed, seen = 0, 1, 1.0, np.inf, -99, 0j, False
    for i in prange(len(a)):
        if a[i, 0] == 0:
            continue
        for x in a[i]:
            total = total + x - 1
            low = min(low, x)
        count -= 2
        product *= 2 if i % 50 else 0.5
        product /= 2
        high = max(a[i, 1], high)
        mixed += a[i, 2] * 1j
        seen |= a[i, 3] > 7
    return total, count, product, low, high, mixed, seen


@program((DATA,), (DATA[:3],), (DATA[:0],), parallel=True)
def array_reductions(a):
    sums, signs, count = np.ones(5), np.ones(5), 0
    for i in prange(len(a)):
        sums += a[i] * 2
        sums -= 1
        signs *= np.where(a[i] < 0, -1.0, 1.0)
        count += 1
    return sums, signs, count


@program((DATA,), parallel=True)
def private_variables(a):
    out, row = np.zeros(len(a)), 1
    for i in prange(len(a) - 1, -1, -2):
        row = np.sort(a[i]) + 1
        kept = [x for x in row if x > 0]
        kept.append(1.0)
        best = 0.0
        for j in prange(len(kept)):
            best += kept[j]
        out[i] = best
    return out, out * 2 + a[:, 0], a * a


@program((DATA, False), (DATA, True), parallel=True)
def a_private_variable_starts_with_its_outer_value(a, is_own):
    if not is_own:
        weights = a[0] + 1
    j, out = 0, np.zeros(len(a))
    for i in prange(len(a)):
        for j in range(2):
            if is_own:
                weights = a[i] * 2
            out[i] += weights[j]
        out[i] += j
    return out


@program((DATA, 200), parallel=True)
def failure(a, limit):
    for i in prange(len(a)):
        scratch = a[i] * 2
        if i >= limit:
            raise ValueError(f"row {i} starts with {scratch[0]}")


@program((DATA,), parallel=True)
def a_loop_that_leaves_early_runs_in_order(a):
    for i in prange(len(a)):
        if a[i, 0] > 5:
            return i
    return -1


@program((DATA[:9],), parallel=True)
def reductions_that_run_in_order(a):
    product, row = 1, np.zeros(5)
    for i in prange(len(a)):
        product *= a[i, 0] + 1j
    for i in prange(len(a)):
        row = row + a[i]
    least = np.inf
    for i in prange(len(a)):
        least = np.minimum(least, np.nan if i == 3 else a[i, 0])
    greatest = 0
    for i in prange(len(a)):
        greatest = np.maximum(greatest, np.nan if i == 3 else a[i, 0])
    return product, row, least, greatest


@program((DATA,), parallel=True)
def a_reduced_array_is_measured(a):
    row = np.zeros(3)
    for i in prange(len(a)):
        row += a[i, : len(row)] * row.shape[0]
    return row


@hl.njit
def add_to(rows, k, item):
    rows[k].append(item)


@program((50_000,), parallel=True)
def iterations_that_may_resize_one_inner_list_run_in_order(n):
    rows = [[0] for _ in range(3)]
    for i in prange(n):
        rows[i % 3].append(i)
    for i in prange(n):
        row = rows[0] if i % 2 else rows[1]
        row.append(-i)
    return [np.array(row) for row in rows]


@program((50_000,), parallel=True)
def one_list_may_be_in_every_slot(n):
    rows = [[0]] * n
    for i in prange(n):
        rows[i].append(i)
    return np.array(rows[0])


@hl.njit
def negative_positions(a):
    found = []
    if a.dtype.kind == "i":
        found.extend(np.flatnonzero(a < 0))
    return a.sum(), found


@program((np.full((3000, 2), -1),), (np.ones((3, 2)),), parallel=True)
def iterations_that_may_add_to_a_list_or_a_dict_from_outside_run_in_order(a):
    totals, positions = [], {}
    for i in prange(len(a)):
        total, found = negative_positions(a[i])
        totals.append(total + i)
        if len(found) > 0:
            positions[i] = np.array(found)
    return totals, list(positions)


@program((np.sin(np.arange(50_000.0)),), parallel=True)
def iterations_that_may_read_what_an_earlier_one_assigned_run_in_order(a):
    highest, out = 0.0, np.empty_like(a)
    for i in prange(len(a)):
        if a[i] > highest:
            highest = a[i]
        out[i] = highest
    total = 0.0
    for i in prange(len(a)):
        out[i] += total
        total += 1
    return out


test_programs = program.test()


def test_a_callee_that_resizes_an_inner_list_keeps_the_loop_in_order():
    @hl.njit(parallel=True)
    def fill(n):
        rows = [[0], [0]]
        for i in prange(n):
            add_to(rows, i % 2, i)
        return np.array(rows[1])

    np.testing.assert_array_equal(fill(50_000)[1:], np.arange(1, 50_000, 2))


def test_only_a_loop_that_resizes_no_list_from_outside_stays_parallel():
    def own(rows):
        for i in prange(len(rows)):
            row = [rows[i][0]]
            row.append(i)
            rows[i] = hl.typed.List(row)

    def picked(rows):
        for i in prange(len(rows)):
            rows[i].append(i)

    rows = hl.typed.List([hl.typed.List([1])])
    parallel = ["parallel" in hl.njit(parallel=True)(f).explain(rows).ir for f in (own, picked)]
    assert parallel == [True, False]


def test_a_sum_has_the_same_bits_for_any_thread_count_and_tier():
    def total(a):
        result, columns = 0.0, np.zeros(2)
        for i in prange(len(a)):
            result += a[i]
        for i in prange(len(a)):
            columns += a[i]
        return result, columns[0]

    a = np.random.default_rng(1).normal(size=100_003)
    results = set()
    for compiled in hl.njit(parallel=True)(total), hl.njit(parallel=True)(total).optimize():
        for threads in 1, 2, 3:
            with hl.num_threads(threads):
                results.add(compiled(a))
    assert len(results) == 1
    assert results.pop() == pytest.approx((a.sum(), a.sum()))


def after_a_branch(a, n):
    t = 0
    for i in prange(len(a)):
        t = a[i]
    if n < 2:
        t = [1.0]
    return len(t)


def after_an_outer_loop(a, n):
    t = 1.0
    for _ in range(n):
        for i in prange(len(a)):
            t = a[i]
    return t


def in_a_handler(a, n):
    t = 1.0
    try:
        1 // n
        for i in prange(len(a) + 1):
            t = a[i]
    except (IndexError, ZeroDivisionError):
        return t
    return 0.0


@pytest.mark.parametrize("function", [after_a_branch, after_an_outer_loop, in_a_handler])
def test_a_private_variable_has_no_value_after_its_loop(function, tier):
    compiled = tier(hl.njit(function, parallel=True))
    assert compiled(DATA[0], 0) == function(DATA[0], 0) == 1
    with pytest.raises(UnboundLocalError, match="'t'"):
        compiled(DATA[0], 2)


def test_a_stored_closure_cannot_miss_a_reduction():
    @hl.njit(parallel=True)
    def total(a):
        s = 0.0
        readers = (lambda: s,)
        for i in prange(len(a)):
            s += a[i]
        return readers[0]()

    with pytest.raises(hl.CompileError, match="would race for the nonlocal"):
        total(DATA[0])


def test_a_sum_of_strings_or_times_runs_in_order():
    def totals(times):
        text, span = "", np.timedelta64(0, "s")
        for i in prange(1, len(times)):
            text += str(i)
        for i in prange(1, len(times)):
            span += times[i] - times[i - 1]
        return text, span

    times = np.arange(0, 90, 3).astype("M8[s]")
    assert hl.njit(parallel=True)(totals)(times) == totals(times)
