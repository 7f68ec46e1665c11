"""Generators: inlined into a loop, resumed from a frame, and handed to the interpreter."""

import gc
import heapq
import operator
import weakref

import numpy as np
import pytest
from oracle import Programs, agree

import hotloop as hl
from hotloop._hotloop import live_blocks
from hotloop.extending import register_jitable

RAMP = np.arange(1.0, 6.0)
program = Programs()


@register_jitable
def tails(a):
    scaled = a * 2
    for i in range(len(a)):
        if a[i] == 3:
            continue
        yield scaled[i:] + i
        if i % 2:
            yield scaled


@register_jitable
def count_from(n):
    while True:
        yield n
        n += 1


@register_jitable
def subsets(items):
    if len(items) == 0:
        yield items.copy()
        return
    for rest in subsets(items[1:]):
        yield rest
        yield np.append(rest, items[0])


@register_jitable
def guarded(a):
    for i in range(3):
        try:
            yield a[2 * i]
        except IndexError:
            yield 0.0
            break
    yield from (-1.0, -2.0)
    yield from a[:1]


@program((RAMP, 99), (RAMP, 2), (RAMP[:0], 0))
def a_loop_leaves_an_inlined_generator_in_every_way(a, limit):
    seen = []
    for i, tail in enumerate(tails(a)):
        if i == 1:
            continue
        seen.append(tail[0])
        if i > limit:
            break
    else:
        seen.append(-1.0)
    try:
        for tail, n in zip(tails(a), count_from(1)):  # noqa: B905
            seen.append(tail[n])
    except IndexError:
        seen.append(-2.0)
    for tail in tails(a):
        if len(tail) < limit:
            return seen, tail
    return seen, a


@program((RAMP,), (RAMP[:1],), (RAMP[:0],))
def a_frame_goes_on_from_where_it_was_left(a):
    first, numbers = tails(a), [count_from(k) for k in range(3)]
    numbers.append(x / 2 for x in a)
    head = next(first)
    pair = (first, numbers[1])
    rest = [tail.sum() + next(pair[1]) for tail in pair[0]]
    return head, rest, next(first, a), [next(it) for it in numbers]


@program((RAMP[:3],), (RAMP,))
def recursion_and_handlers(a):
    caught = 0
    try:
        for x in guarded(a):
            caught += int(a[int(x)])
    except IndexError:
        caught -= 100
    return [s.sum() for s in subsets(a)], list(guarded(a)), caught


@program((RAMP,), (RAMP[:2],))
def map_and_its_kin_are_lazy(a):
    seen = []
    for x in map(lambda x: 2 * x, filter(lambda x: x != 2, (x + 0 for x in a))):  # noqa: C417
        seen.append(x)
        a[-1] += 1
    evens = (n for n in count_from(0) if n % 2 == 0)
    first, second = map(lambda x, n: x * n, a[:2], evens)
    return seen, first, second, 12 in evens, next(evens), max(x % 3 for x in a)


@program((RAMP,))
def a_generator_expression_sees_later_values(a):
    k, total = 1, 0.0
    scaled = (x * k for x in a)
    for k in range(2):  # noqa: B007
        total += next(scaled)
    for y in (x + k for x in a):
        k += 1
        total += y
    return total, sum(scaled), sum(a[:2] * x for x in a), np.fromiter(count_from(k), np.int64, 2)


@program((0,), (1,), (2,))
def views_of_a_dict_are_live(change):
    table, members = {1: 1.0, 2: 4.0}, {1, 2}
    keys, values, items = table.keys(), table.values(), table.items()
    table[3] = 9.0
    seen = [len(keys), 3 in keys, 9.0 in values, (3, 8.0) in items, bool(items)]
    for i, (key, value) in enumerate(zip(keys, values)):  # noqa: B905
        table[3 + (change == 1)] += 0 if change == 1 and table.setdefault(4, 0.0) else value
        seen.append(i + key + int(value))
    for member in members:
        members.add(member + (change == 2))
    return seen, sorted(items), list(reversed(table)), min(values), sum(members)


test_programs = program.test()


def test_the_interpreter_resumes_a_generator(tier):
    before, a = live_blocks(), RAMP.copy()
    alive = weakref.ref(a)
    make = tier(hl.njit(tails))
    whole, dropped = make(a), make(a)
    del a, make
    assert iter(whole) is whole
    assert next(dropped).tolist() == [2, 4, 6, 8, 10]
    assert [tail.tolist() for tail in whole] == [tail.tolist() for tail in tails(RAMP)]
    assert next(whole, None) is None
    assert alive() is not None
    del dropped
    gc.collect()
    assert (alive(), live_blocks()) == (None, before)


def test_an_exception_ends_a_generator_and_a_generator_can_yield_others():
    @hl.njit
    def rows(a):
        for i in range(2):
            yield (a[j] * i for j in range(i, 9))

    first, second = rows(RAMP)
    assert [next(second) for _ in range(4)] == [2, 3, 4, 5]
    with pytest.raises(IndexError):
        next(second)
    assert (list(second), next(first)) == ([], 1)
    first.close()
    assert list(first) == []


def test_iterations_of_a_prange_take_turns_with_a_shared_generator():
    @hl.njit(parallel=True)
    def numbered(n):
        out, numbers = np.empty(n, np.int64), count_from(0)
        for i in hl.prange(n):
            out[i] = next(numbers)
        return out

    np.testing.assert_array_equal(numbered(300_000), np.arange(300_000))


@register_jitable
def outcomes(iterator):
    found = []
    for _ in range(6):
        try:
            found.append(next(iterator, -2))
        except ZeroDivisionError:
            found.append(-1)
    return found


def test_map_and_filter_go_on_after_their_function_raises():
    def run(items):
        nested = map(lambda x: 9 // x, map(lambda x: 4 // x, (x for x in items)))  # noqa: C417
        return (
            outcomes(map(lambda x, y: y // x, items, range(10, 20))),
            outcomes(filter(lambda x: 4 // x, items)),
            outcomes(nested),
            outcomes(4 // x for x in items),
            outcomes(map(lambda text: 6 // len(text), ("ab", "", "c"))),  # noqa: C417
            outcomes(map(lambda x, y: y // len(x), ((1, 2), "", items), range(10, 20))),
            outcomes(filter(lambda x: 4 // x, (False, 5, 0, 2))),
        )

    agree(run, ([0, 1, 0, 5, 2],))
    returned = hl.njit(lambda items: map(lambda x: 4 // x, items))([1, 0, 2])  # noqa: C417
    assert outcomes(returned) == [4, -1, 2, -2, -2, -2]


@pytest.mark.parametrize(
    "change",
    [lambda xs: operator.setitem(xs, 0, 7), lambda xs: xs.sort(), lambda xs: heapq.heapify(xs)],
)
def test_a_returned_generator_cannot_assign_items_of_a_python_list(change):
    change = hl.njit(change)

    @hl.njit
    def changing(xs):
        change(xs)
        yield xs[0]

    with pytest.raises(hl.CompileError, match="may change a list"):
        changing([2, 1])


def test_a_returned_generator_may_change_its_own_lists():
    def copies(xs):
        own = [0] * len(xs)
        own[0] = 7
        own.reverse()
        yield own + sorted(xs)

    assert list(hl.njit(copies)([2, 1])) == list(copies([2, 1]))


def test_a_list_that_is_never_filled_makes_an_array_of_floats():
    def run():
        unfilled, summed = [], []
        return np.array(unfilled), np.asarray([]), np.array([], np.int8), sum(summed)

    agree(run)


def test_each_conversion_makes_floats_of_an_empty_list():
    def converted():
        laid_out = np.ascontiguousarray([]), np.asfortranarray([])
        return np.asanyarray([]), np.asarray_chkfinite([]), laid_out

    assert repr(hl.njit(converted)()) == repr(converted())
