"""Parallel loops whose iterations would race run in order, and no others do.

Each loop notes the threads that ran it. A long iteration keeps the loop going until another thread
has joined in, so a loop that is shared shows that however busy the machine is.
"""

import numpy as np
import pytest
from oracle import agree, assert_same

import hotloop as hl
from hotloop import prange
from hotloop.extending import register_jitable
from hotloop.typed import List

N = 12
A = np.random.default_rng(0).integers(1, 9, (N, N)).astype(float)
PAIR = np.dtype([("count", "i8"), ("total", "f8")])


@hl.njit
def meet(seen):
    """Iterations that run in order give up after `seen[0]` looks."""
    seen[1 + hl.get_thread_id()] = 1
    while seen.copy()[1:].sum() < 2 and seen[0] > 0 and hl.get_thread_id() == 0:
        seen[0] -= 1


def run(body, patience):
    """Run `body(i, y, z, a, n)` for each `i`. Return the arrays, and the number of threads."""
    compiled = hl.njit(body)

    @hl.njit(parallel=True)
    def loop(y, z, a, n, seen):
        for i in prange(n):
            meet(seen)
            compiled(i, y, z, a, n)

    y, z, seen = np.arange(1.0, 1 + N * N), A.copy(), np.array([patience, 0, 0])
    with hl.num_threads(2):
        loop(y, z, A, N, seen)
    return (y, z), seen[1:].sum()


def in_python(body):
    y, z = np.arange(1.0, 1 + N * N), A.copy()
    for i in range(N):
        body(i, y, z, A, N)
    return y, z


RACING, INDEPENDENT = [], []


def racing(body):
    RACING.append(body)


def independent(body):
    INDEPENDENT.append(body)


@racing
def one_element(i, y, z, a, n):
    y[0] += a[i, 0]


@racing
def an_index_from_outside(i, y, z, a, n):
    k = int(a[0, 0])
    if a[i, 1] > 2:
        z[k, -1] = max(z[k, -1], a[i, 2])


@racing
def a_view(i, y, z, a, n):
    part = y.reshape(n, n).T[2]
    part[1:] += a[i, 1:]


@racing
def an_inner_loop(i, y, z, a, n):
    j = 0
    while j < n:
        y[j] += a[i, j]
        j += 1


@racing
def both_ends_of_each_pair(i, y, z, a, n):
    for j in range(i + 1, n):
        y[j] -= a[i, j]


@racing
def all_other_rows(i, y, z, a, n):
    for j in range(n):
        if j != i:
            y[j] -= a[i, j]


@racing
def scratch_space(i, y, z, a, n):
    y[:n] = 0
    y[int(a[i, 0])] += 1
    z[i, 0] = y[:n].argmax()


@racing
def a_field(i, y, z, a, n):
    y.view(PAIR)[0]["total"] += i


@racing
def a_remainder(i, y, z, a, n):
    y[i % (n - 1)] += 1


@racing
def a_quotient(i, y, z, a, n):
    y[i // 3] += 1


@racing
def one_of_two(i, y, z, a, n):
    y[0 if i < 5 else 1] += 1


@racing
def overlapping_windows(i, y, z, a, n):
    y[2 * i : 2 * i + 3] += a[i, :3]


@racing
def the_row_before(i, y, z, a, n):
    if i > 0:
        for j in range(n):
            z[i, j] += z[i - 1, j]


@racing
def the_next_element_around_a_ring(i, y, z, a, n):
    y[i] = y[(i + 1) % n]


@racing
def a_pivot_among_the_iterations(i, y, z, a, n):
    y[i] /= y[3]


@racing
def in_the_branch_that_an_option_picks(i, y, z, a, n):
    if n > 5:
        y[0] += 1
    else:
        y[i] += 1


@racing
def a_scaled_index(i, y, z, a, n):
    y[int(i * (n / 20))] += 1


@racing
def a_clamped_index(i, y, z, a, n):
    y[min(i, n - 3)] += 1


@racing
def the_parent_in_a_heap(i, y, z, a, n):
    y[i] += y[i // 2]


@racing
def the_mirror_image(i, y, z, a, n):
    y[i] += y[n - 1 - i]


@racing
def rows_of_a_triangle_that_are_too_long(i, y, z, a, n):
    for j in range(i + 2):
        y[i * (i + 1) // 2 + j] += 1


@racing
def two_iterations_far_from_the_ends(i, y, z, a, n):
    y[i + ((i - 4) * (i - 8) == 0) * (8 - i)] += 1


@racing
def an_index_from_a_while_loop(i, y, z, a, n):
    k, steps = i + 1, 0
    while k != 1:
        k, steps = (3 * k + 1 if k % 2 else k // 2), steps + 1
    y[steps % 19] += 1


@racing
def a_negative_index(i, y, z, a, n):
    y[: n - 1][i - 1] += 1


@racing
def a_flag_that_is_read(i, y, z, a, n):
    z[i, 0] = y[0]
    if a[i, 0] > 4:
        y[0] = -1


@racing
def all_threads_but_one(i, y, z, a, n):
    if hl.get_thread_id() != 5:
        y[0] += 1


@independent
def reversed_bits(i, y, z, a, n):
    k, j, left = i, 0, 16
    while left > 1:
        k, j, left = k >> 1, j << 1 | k & 1, left >> 1
    if i < j:
        y[i], y[j] = y[j], y[i]


@independent
def butterflies(i, y, z, a, n):
    bit = n // 6
    low = ((i >> bit) << (bit + 1)) + (i & ((1 << bit) - 1))
    y[low], y[low + (1 << bit)] = y[low + (1 << bit)], y[low]
    z[0, int(i * (n / 12))] += 1


@independent
def not_in_the_branch_that_an_option_picks(i, y, z, a, n):
    if n < 5:
        y[0] += 1
    else:
        y[i] += 1


@independent
def two_buffers_in_turn(i, y, z, a, n):
    if a[0, 0] > 4.5:
        y[i + 1] = z[0, i - 1]
    else:
        z[0, i] = y[i]


@independent
def every_other_iteration(i, y, z, a, n):
    if i % 2 == 0:
        y[i // 2] += 1


@independent
def fewer_steps_than_iterations(i, y, z, a, n):
    for j in range(i * 5 // n, (i + 1) * 5 // n):
        y[j] += 1


@racing
def an_index_array(i, y, z, a, n):
    y[np.array([0, 2])] += a[i, 0]


@racing
def a_mask(i, y, z, a, n):
    z[a > 4] += i


@racing
def indices_that_every_iteration_computes(i, y, z, a, n):
    for j in np.arange(n):
        y[j] += a[i, j]


@register_jitable
def count_leaves(y, depth):
    if depth == 0:
        y[0] += 1
    else:
        count_leaves(y, depth - 1)


@racing
def recursion(i, y, z, a, n):
    count_leaves(y, i)


@racing
def the_length_of_a_string(i, y, z, a, n):
    y[len(str(i))] += 1


@racing
def a_table_of_its_own(i, y, z, a, n):
    y[np.arange(100)[i % 3]] += 1


@racing
def a_list_that_grows(i, y, z, a, n):
    pairs = [(j // 2, a[i, j]) for j in range(n)]
    place, value = pairs[i]
    y[place] += value


@racing
def an_order_that_a_recursive_sort_has_found(i, y, z, a, n):
    y[np.argsort(np.array([i, 0, 5]))[0]] += 1


@racing
def an_order_that_a_partition_has_found(i, y, z, a, n):
    y[np.argpartition(np.array([i, -1, 50]), 1)[0]] += 1


@racing
def a_result_of_lapack(i, y, z, a, n):
    y[int(np.linalg.det(np.eye(3) * (i % 2)))] += 1


@racing
def a_row_beside_one_of_data(i, y, z, a, n):
    table = np.empty((2, n), np.int64)
    for j in range(n):
        table[0, j], table[1, j] = a[i, j], j // 2
    y[table[1, i]] += table[0, i]


@racing
def a_row_of_zeros_beside_a_copy_of_data(i, y, z, a, n):
    table = np.zeros((2, n))
    table[0] = a[i]
    y[int(table[1, i])] += table[0, i]


@racing
def a_row_beside_one_that_data_has_steered(i, y, z, a, n):
    table = np.zeros((2, n), np.int64)
    for j in range(n):
        if a[i, j] > 3:
            table[0, j] = 1
        table[1, j] = j // 2
    y[table[1, i]] += table[0, i]


@racing
def a_table_whose_data_is_overwritten(i, y, z, a, n):
    table = a[i].copy()
    for j in range(n):
        table[j] = j // 2
    y[int(table[i])] += 1


@independent
def a_column_of_data_beside_another(i, y, z, a, n):
    table = np.full((n, 2), -1)
    for j in range(n):
        table[j, 0], table[j, 1] = a[i, j], j // 2
    y[n * i + table[i, 0]] += table[i, 1]
    y[n * i + int(np.partition(a[i], 1)[1])] += 1


@racing
def a_list_of_floats(i, y, z, a, n):
    halves = [j / 2 for j in range(n)]
    y[int(halves[i])] += 1


@racing
def a_list_of_views(i, y, z, a, n):
    [y, z[0]][i % 2][0] += 1


@racing
def a_product_into_one_matrix(i, y, z, a, n):
    np.dot(a + i, a, z)


@racing
def a_sort_of_overlapping_windows(i, y, z, a, n):
    z.ravel()[i : i + 100].sort()


@independent
def its_own_tables_and_strings(i, y, z, a, n):
    places = np.empty(n, np.int64)
    for j in range(n):
        places[j] = i * n + n - 1 - j
    for place in places:
        y[place] += len(str(i))
    for j in [j for j in range(n) if j % 3]:
        z[i, j] += 1


@independent
def an_unknown_index_that_its_check_bounds(i, y, z, a, n):
    is_prime, count = np.ones(500, np.bool_), 0
    for p in range(2, 500):
        if is_prime[p] and count < n:
            is_prime[p * p :: p] = False
            z[i, count] = p
            count += 1


@independent
def a_table_that_data_has_filled(i, y, z, a, n):
    largest = np.zeros(2, np.int64)
    for j in range(n):
        if a[i, j] > 0:
            largest[j % 2] = i
    y[largest[i % 2]] += 1


@independent
def indices_of_its_own(i, y, z, a, n):
    y[np.arange(n) + i * n] += 1
    for j in np.nonzero(np.arange(n) == i)[0]:
        z[0, j] += 1


@independent
def own_row(i, y, z, a, n):
    for j in range(n):
        z[i, j] += a[j, i]
        y[i * n + j] += 1


@independent
def both_triangles(i, y, z, a, n):
    for j in range(i + 1, n):
        z[i, j] = z[j, i] = a[i, j]
        y[n * i - i * (i + 1) // 2 + j - i - 1] = a[i, j]


@independent
def own_chunk(i, y, z, a, n):
    size = 100 // n + 1
    for j in range(i * size, min((i + 1) * size, 100)):
        y[j] += 1
    z.ravel()[i * 50 // n : (i + 1) * 50 // n] += 1


@independent
def every_nth(i, y, z, a, n):
    for j in range(i, len(y), n):
        y[j] += 1


@independent
def the_steps_that_it_owns(i, y, z, a, n):
    for j in range(len(y)):
        if j % n != i:
            continue
        y[j] += 1
    for j in range(n):
        if i <= j and j < i + 1:
            z[0, j] += 1


@independent
def a_quotient_and_a_remainder(i, y, z, a, n):
    z[i // 5, i % 5] += 1
    y[(i + 3) % n] += 1


@independent
def the_first_iteration_alone(i, y, z, a, n):
    if i == 0:
        y[0] += 1
    else:
        y[i] += 2


@independent
def a_flag(i, y, z, a, n):
    if a[i, 0] > 4:
        y[0] = -1


@independent
def an_index_from_data(i, y, z, a, n):
    y[int(a[i, 0]) + 10 * i] += 1


@independent
def own_scratch_space(i, y, z, a, n):
    totals = np.zeros(2)
    for j in range(n):
        totals[j % 2] += a[i, j]
    y[i] = totals[0]


@independent
def the_other_half(i, y, z, a, n):
    y[i] += y[i + n] + y[n]


@independent
def one_colour_of_a_chequerboard(i, y, z, a, n):
    if 0 < i < n - 1:
        for j in range(1 + i % 2, n - 1, 2):
            z[i, j] = z[i - 1, j] + z[i + 1, j] + z[i, j - 1]


@independent
def elimination(i, y, z, a, n):
    if i != 2:
        z[i] -= z[i, 2] * z[2]


@pytest.mark.parametrize("body", RACING, ids=lambda body: body.__name__)
def test_iterations_that_would_race_run_in_order(body):
    arrays, threads = run(body, 200_000)
    assert threads == 1
    assert_same(arrays, in_python(body))


@pytest.mark.parametrize("body", INDEPENDENT, ids=lambda body: body.__name__)
def test_other_iterations_share_threads(body):
    arrays, threads = run(body, 50_000_000)
    assert threads == 2
    assert_same(arrays, in_python(body))


@pytest.mark.parametrize(("shift", "threads"), [(0, 2), (1, 1)])
def test_what_blas_reads_counts(shift, threads):
    def products(blocks, turn, shift, seen):
        for i in prange(1, len(blocks)):
            meet(seen)
            blocks[i] = blocks[i - shift] @ turn

    ours = np.random.default_rng(0).integers(9, size=(8, N, N)).astype(float)
    theirs, turn = ours.copy(), np.roll(np.eye(N), 1, 0)
    seen = np.array([200_000 if threads == 1 else 50_000_000, 0, 0])
    with hl.num_threads(2):
        hl.njit(parallel=True)(products)(ours, turn, shift, seen)
    products(theirs, turn, shift, np.zeros(3, int))
    assert seen[1:].sum() == threads
    assert_same(ours, theirs)


def shortest_paths_through_one_node(i, z, n):
    for j in range(z.shape[1]):
        z[i, j] = min(z[i, j], z[i, 2] + z[n // 3, j] - 20)


def flattened_index(i, z, n):
    z.reshape(-1, 7, 10)[i // 7, i % 7] += i


def butterfly(i, z, n):
    low = (i >> 2 << 3) + (i & 3)
    z.ravel()[low], z.ravel()[low | 4] = z.ravel()[low | 4], z.ravel()[low]


def normalised_row(i, z, n):
    z[i] /= z[i].sum()


@pytest.mark.parametrize(
    ("body", "shape"),
    [
        (shortest_paths_through_one_node, (300, 5)),
        (flattened_index, (70_000, 10)),
        (butterfly, (100_002, 3)),
        (normalised_row, (4, 20_000)),
    ],
    ids=lambda body: getattr(body, "__name__", ""),
)
def test_a_long_loop_is_proved_without_a_look_at_each_iteration(body, shape):
    compiled = hl.njit(body)

    def loop(z, n, seen):
        for i in prange(n):
            if seen[0] > 0 and (seen[1] == 0 or seen[2] == 0):
                meet(seen)
            compiled(i, z, n)

    ours = np.random.default_rng(0).integers(1, 9, shape).astype(float)
    theirs, seen = ours.copy(), np.array([5_000_000, 0, 0])
    with hl.num_threads(2):
        hl.njit(parallel=True)(loop)(ours, len(ours), seen)
    hl.njit(loop)(theirs, len(ours), np.zeros(3, int))
    assert seen[1:].sum() == 2
    assert_same(ours, theirs)


def test_an_update_of_a_whole_slice_is_a_reduction():
    def totals(a):
        y, z = np.zeros(N), np.ones((2, N))
        for i in prange(len(a)):
            y[:] += a[i]
            z[...] *= a[i] % 2 + 1
            z[:, :] *= 2
        return y, z

    agree(totals, (A,), parallel=True)
    assert "in order" not in str(hl.njit(parallel=True)(totals).explain(A))


def test_explain_names_a_loop_that_runs_in_order():
    @hl.njit(parallel=True)
    def total(y, items):
        for i in prange(100):
            y[0] += i
        for i in prange(100):
            items[0] += i

    line = total.py_func.__code__.co_firstlineno
    listed = [it for it in str(total.explain(np.ones(1), [1])).splitlines() if "in order" in it]
    assert len(listed) == 2
    assert f"line {line + 2}: its iterations can race" in listed[0]


@hl.njit
def put(items, k, item):
    items[k] = item


def copied(i, y, x, n):
    y[i] = x[i] + 1


def shifted(i, y, x, n):
    y[i] = x[i + 1] + 1


def periodic(i, y, x, n):
    y[i] = x[(i + 1) % n] + 1


def guarded(i, y, x, n):
    if 0 < i < n - 1:
        y[i] = x[i - 1] + x[i + 1]


def mirrored(i, y, x, n):
    y[i] = x[-1 - i] + x[min(i + 1, n - 1)]


def row_by_row(i, y, x, n):
    for j in range(y.shape[1]):
        y[i, j] = x[i, j] + 1


def transposed(i, y, x, n):
    for j in range(n):
        y[i, j] = x[j, i] + 1


def summed(i, y, x, n):
    y[i] = x.sum()


#: For each body, the views of a matrix `a` that are its arrays, and the number of threads.
OVERLAPS = {
    copied: [
        ("a[0], a[0]", 2),
        ("a[0], a[1]", 2),
        ("a.ravel()[1:], a[0]", 1),
        ("a[0], a.ravel()[N - 1 :]", 1),
        ("a[:, 0], a[:, 1]", 2),
        ("a[::-1, 0], a[:, 0]", 1),
    ],
    shifted: [("a[0], a.ravel()", 1), ("a.ravel()[1:], a.ravel()", 2)],
    periodic: [("a[0], a[0]", 1), ("a[1], a[0]", 2)],
    guarded: [("a[0], a[0]", 1), ("a[1], a[0]", 2), ("a[0], a[1]", 2)],
    mirrored: [("a[0], a[0]", 1), ("a[1], a[0]", 2), ("a[0], a[1]", 2)],
    row_by_row: [
        ("a, a", 2),
        ("a.T, a.T", 2),
        ("a[:, :5], a[:, 6:]", 2),
        ("a[::-1], a[:, ::-1]", 1),
    ],
    transposed: [("a, a", 1), ("a, A.copy()", 2)],
    summed: [("a[1], a.ravel()", 1), ("a[1], a[0]", 2)],
}


@pytest.mark.parametrize("body", OVERLAPS, ids=lambda body: body.__name__)
def test_overlapping_arguments_run_in_order_if_their_iterations_meet(body):
    compiled = hl.njit(body)

    @hl.njit(parallel=True)
    def loop(y, x, n, seen):
        for i in prange(n):
            meet(seen)
            compiled(i, y, x, n)

    for views, threads in OVERLAPS[body]:
        ours, theirs = A.copy(), A.copy()
        seen = np.array([200_000 if threads == 1 else 50_000_000, 0, 0])
        with hl.num_threads(2):
            loop(*eval(views, globals(), {"a": ours}), N, seen)
        for i in range(N):
            body(i, *eval(views, globals(), {"a": theirs}), N)
        assert (views, seen[1:].sum()) == (views, threads)
        assert_same(ours, theirs)


def own_item(items, others, first, seen):
    for i in prange(first, len(items)):
        meet(seen)
        items[i] = items[i] + others[0]


def one_item(items, others, first, seen):
    for i in prange(len(items)):
        meet(seen)
        items[0] = items[0] + i


def squares_in_one_item(items, others, first, seen):
    for i in prange(len(items)):
        meet(seen)
        items[0][i * i % N] += i


def an_item_picked_by_data(items, others, first, seen):
    for i in prange(len(items)):
        meet(seen)
        items[int(others[i][0])] = np.ones(i)


def in_a_callee(items, others, first, seen):
    for i in prange(len(items)):
        meet(seen)
        put(items, int(others[i][0]), np.ones(i))


def a_neighbour_is_read(items, others, first, seen):
    for i in prange(len(items)):
        meet(seen)
        items[i] = items[int(others[i][0])] + 1


def a_closure_reads_it(items, others, first, seen):
    def picked(i):
        return items[int(others[i][0])]

    for i in prange(len(items)):
        meet(seen)
        items[i] = picked(i) + 1


def one_list_in_every_row(items, others, first, seen):
    rows = [items] * len(items)
    for i in prange(len(rows)):
        meet(seen)
        rows[i][0] = np.ones(i)


def a_list_is_reversed(items, others, first, seen):
    rows = [items] * 3
    for i in prange(len(rows)):
        meet(seen)
        rows[i].reverse()


def a_list_of_its_own(items, others, first, seen):
    for i in prange(len(items)):
        meet(seen)
        own = List(others)
        own[0] = own[1] + 1
        items[i] = own[0]


@pytest.mark.parametrize(
    ("function", "is_aliased", "first", "threads"),
    [
        (own_item, False, 0, 2),
        (a_list_of_its_own, False, 0, 2),
        (own_item, True, 0, 1),
        (own_item, False, -2, 1),
        (one_item, False, 0, 1),
        (squares_in_one_item, False, 0, 1),
        (an_item_picked_by_data, False, 0, 1),
        (in_a_callee, False, 0, 1),
        (a_neighbour_is_read, False, 0, 1),
        (a_closure_reads_it, False, 0, 1),
        (one_list_in_every_row, False, 0, 1),
        (a_list_is_reversed, False, 0, 1),
    ],
)
def test_no_iteration_frees_an_array_that_another_uses(function, is_aliased, first, threads):
    def outcome(function, patience):
        items, seen = List(list(A.copy())), np.array([patience, 0, 0])
        function(items, items if is_aliased else List(list(A)), first, seen)
        return list(items), seen[1:].sum()

    with hl.num_threads(2):
        patience = 200_000 if threads == 1 else 50_000_000
        items, used = outcome(hl.njit(parallel=True)(function), patience)
    assert used == threads
    assert_same(items, outcome(function, 0)[0])
