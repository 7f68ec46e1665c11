"""Statements, and the types of variables where paths meet."""

import collections
import enum
import math

import numpy as np
import pytest
from oracle import Programs

import hotloop as hl

program = Programs()
RAMP = np.arange(6.0)
Point = collections.namedtuple("Point", "x y", defaults=[0.5])
Level = enum.IntEnum("Level", "LOW HIGH")
SCALE, TABLE, NAMES = 2.5, np.array([3, 1, 4, 1, 5]), ("mean", "sum")


@program((0,), (1,), (27,))
def collatz(n):
    steps = 0
    while n > 1:
        n = n // 2 if n % 2 == 0 else 3 * n + 1
        steps += 1
    return steps


@program((2, 11, 3), (11, 2, -3), (5, 5, 1), (0, 5, 0), (-(2**63), 2**63 - 1, 2**62))
def ranges(start, stop, step):
    total, count = 0.0, 0
    for i in range(start, stop, step):
        total += i
        count += 1
    return total, count, 5 in range(start, stop, step)


@program((RAMP, 3.0), (RAMP, 9.0), (RAMP[:0], 1.0))
def loop_else(a, wanted):
    for i, x in enumerate(a):
        if x < 1:
            continue
        if x == wanted:
            found = i
            break
    else:
        found = -1
    n = 0
    while n < found:
        n += 2
        if n == 100:
            break
    else:
        n += 0.5
    return found, n


@program((4,), (0,))
def widening_takes_several_passes(n):
    a = b = c = d = 0
    for _ in range(n):
        d = c + d
        c = b + c
        b = a + b
        a += 0.5
    return a, b, c, d


@program((3,), (0,))
def unbound_after_an_empty_loop(n):
    for i in range(n):
        last = i * 2
    return last


@program((RAMP,))
def read_before_its_assignment_in_the_loop(a):
    total = 0.0
    for i in range(len(a)):
        if i > 0:
            total += a[i] * previous  # noqa: F821
        previous = a[i]  # noqa: F841
    return total


@program((RAMP,), (RAMP[:0],))
def none_until_found(a):
    best = previous = None
    for x in a:
        if previous is not None and (best is None or x - previous >= best):
            best = x - previous
        previous = x
    return best


@program((RAMP, True), (RAMP, False))
def a_name_changes_type(a, flag):
    x = 1
    x = a * x
    x = x[2]
    if flag:
        unused = a
        x = x + 1
    else:
        unused = 3  # noqa: F841
    a = a.reshape(2, 3)
    return x, a


@program((RAMP, None), (RAMP, RAMP + 1), (RAMP[:, None], None))
def branches_on_types_are_pruned(a, weights):
    if weights is None:
        weights = np.ones(len(a))
    if a.ndim == 1:
        return a[1] * weights[1]
    return a[1, 0] * weights[1]


@program((1,), (2.5,), ((1, 2),), (RAMP,), ("text",))
def isinstance_is_constant(x):
    if isinstance(x, (int, float)):
        return x + 1
    if isinstance(x, tuple):
        return x[1]
    return len(x)


@program((0, 5), (3, 0), (3, 4), (-1, 7))
def boolean_operators(a, b):
    return a or b, a and b, not a, 0 < a < b, a != b != 4, bool(b and a // b)


@program((1, 2.5, RAMP))
def unpacking(a, b, c):
    a, b = b, a
    (p, q), r = (a, b), c
    first, *rest = 1, 2.0, 3
    x, y = r[:2]
    u = v = c * 2
    u[0] = 7
    return p, q, first, rest[0], x, y, v


@program((RAMP[:2],), (RAMP[:3],))
def unpacking_checks_length(a):
    x, y = a
    return x + y


@program(((1, 2.5, 3), 1), ((1, 2, 3), -1), ((1, 2, 3), 3))
def tuples(t, i):
    total = 0
    for item in t:
        if item == 2:
            continue
        total += item
    longer = t + (total,) * 2
    return t[i], t[::-1], longer[1:-1], t < (1, 3), t == (1, 2, 3), 3 in t, max(t), len(longer)


@program((2,), (7,))
def constant_table(i):
    return (1.5, 2.5, 3.5, 4.5, 5.5, 6.5)[i]


@program((Point(1, 2.0),))
def named_tuples(p):
    q = Point(y=p.x, x=p[1])
    x, y = q
    return Point(x + 1, y), type(p)(*q), q.y, Point(Level.HIGH.value)


@program(("mean",), ("sum",), ("other",))
def globals_and_strings(how):
    if how not in NAMES:
        raise ValueError("unknown method")
    label = "first" if how == NAMES[0] else "second"
    return TABLE[2] * SCALE + math.pi, label, f"{label}:{TABLE[0]:03d}", how.upper() + "!"


@program((RAMP, 2.0))
def closures(a, k):
    def scaled(x, offset=1.0):
        return x * k + offset

    def twice(f, x):
        return f(f(x))

    before = scaled(1.0)
    k = 10
    return before, twice(scaled, 1.0), twice(lambda v: v + a[1], 0.0), scaled(a, offset=0.0)


@hl.njit
def fibonacci(n):
    return fibonacci(n - 1) + fibonacci(n - 2) if n > 1 else n


@hl.njit
def is_even(n):
    if n > 0:
        return is_odd(n - 1)
    return True


@hl.njit
def is_odd(n):
    if n == 0:
        return False
    return is_even(n - 1)


@hl.njit
def halves(n):
    if n == 0:
        return 1
    return halves(n - 1) / 2


@hl.njit
def merged(a):
    if len(a) < 2:
        return a.copy()
    return np.concatenate((merged(a[len(a) // 2 :]), merged(a[: len(a) // 2])))


def test_recursion():
    assert [fibonacci(n) for n in range(8)] == [0, 1, 1, 2, 3, 5, 8, 13]
    assert (is_even(10), is_odd(10), is_odd(7)) == (True, False, True)
    assert halves(3) == 0.125
    assert merged(RAMP).tolist() == RAMP[::-1].tolist()


@hl.njit
def summed(first, *rest, scale=1):
    for item in rest:
        first += item
    return first * scale


@program((1, (2, 3.5)))
def star_arguments(a, more):
    return summed(a), summed(a, *more, scale=2), summed(*more)


@program((RAMP, 2, 1), (RAMP, 9, 1), (RAMP, 2, 0), (RAMP, -1, 2))
def catching(a, i, divisor):
    stage, result = 0, -1
    try:
        scratch = a * 2
        stage = 1
        if i < 0:
            raise KeyError(i)
        result = (scratch + 1)[i]
        stage = 2
        result += 1 // divisor
    except IndexError:
        stage += 10
    except (ArithmeticError, ValueError):
        stage += 20
    else:
        stage += 0.5
    finally:
        a[0] = stage
    return stage, result


@program((5,))
def catching_in_a_loop(n):
    caught = 0
    for i in range(n):
        try:
            try:
                assert i % 2, "even"
                if i == 3:
                    break
            except AssertionError:
                caught += 1
                raise
        except Exception:
            continue
        finally:
            caught += 10
    return caught


@program((0,), (1,), (4,))
def jumps_through_a_finally_that_changes_types(n):
    x, y, maybe = 0, 0, None
    for i in range(n):
        try:
            if i == 0:
                continue
            if i == 2:
                break
        finally:
            x, maybe = i + 0.5, i
    for _ in (1, 2.0):
        try:
            break
        finally:
            y = n + 1
    return x + 0.0, y, maybe


@program((RAMP,))
def iterators(a):
    total = 0.0
    for i, (x, y) in enumerate(zip(a, reversed(range(4)), strict=False), 1):
        total += i * x - y
    for x in [1, 2.5]:
        total += x
    grid = a.reshape(2, 3).T
    for index in np.ndindex(grid.shape):
        total = total * 1.5 + grid[index]
    for (i, j), x in np.ndenumerate(grid):
        total += i - j * x
    for k, x in enumerate(grid.flat):
        if k == 4:
            break
        total = total * 2 + x
    for row in grid:
        total += row[1]
    return total


@program((RAMP,))
def walrus_and_del(a):
    if (n := len(a)) > 2:
        b = a[:n] + 1
        total = b[1]
        del b
        return total
    return 0.0


@program((5,))
def lists(n):
    squares, nested = [], [[] for _ in range(2)]
    for i in range(n):
        if squares and squares[-1] > 3:
            nested[i % 2].append(squares.pop())
        squares.append(i * i)
    mixed = [0]
    mixed.append(0.5)
    pairs = [(i, j) for i in range(n) for j in range(i) if (i + j) % 2]
    queue = [1]
    for item in queue:
        if item < 9:
            queue += [item * 2]
    return squares, nested, mixed[1], pairs, queue, [0.0] * n, i


@program((np.array([1, 2, 1, 3, 1]),))
def dicts_and_sets(a):
    counts, seen, weights = {}, set(), {}
    for x in a:
        if x in counts:
            counts[x] += 1
        else:
            counts[x] = 1
        if x not in seen:
            seen.add(x)
        weights[x] = weights.get(x, 0) + 0.5
    del counts[2]
    return counts, seen, weights, {k: v * 2 for k, v in counts.items()}, {"a": 1}["a"]


@program((RAMP,))
def a_list_that_stays_empty(a):
    missing = []
    if a.dtype.kind == "i":
        missing.append(0)
    for i in missing:
        a[i] = 0
    return missing


@program((3,))
def arrays_in_containers(n):
    rows = [np.full(2, i) for i in range(n)]
    rows[0], rows[1] = rows[1], rows[0]
    rows[2] += 1
    a, b = np.zeros(2), np.ones(2)
    for _ in range(n):
        a, b = b, a + b
    return rows, a, b, tuple(k * 2 for k in a.shape)


@program((0,), (5,), (9,))
def a_caught_exception_lets_go_of_its_arguments(n):
    caught = 0
    for i in range(n):
        try:
            try:
                raise ValueError("values", i, n, 0.5, np.zeros(2))
            except KeyError:
                caught += 100
            except ValueError:
                if i == 8:
                    return -1
                if i % 2:
                    raise
                caught += 1 // (i - 2)
                continue
        except (ValueError, ZeroDivisionError):
            caught += 10
    return caught


@hl.extending.register_jitable
def fail_above_one(n):
    if n > 1:
        raise ValueError("too large", n)


@program((RAMP, 1), (RAMP, 2))
def a_result_outlives_a_failure_that_its_cleanup_catches(a, n):
    try:
        return a * 2
    finally:
        try:
            try:
                n += 0
            finally:
                fail_above_one(n)
        except ValueError:
            n = len(a * 7)


@program((RAMP, 1), (RAMP, 2))
def a_failing_cleanup_drops_the_exception_that_it_replaces(a, n):
    try:
        try:
            raise KeyError(a * 2)
        finally:
            fail_above_one(n)
    except ValueError:
        return 1
    except KeyError:
        return 2


@program((RAMP, 1), (RAMP, 2))
def deleting_a_tuple_of_names(a, n):
    x = a * 2
    try:
        del (x,)
        y = a * 7
        fail_above_one(n)
    except ValueError:
        return x  # noqa: F821
    return y


@program((1.0,))
def a_dict_display_takes_the_entries_of_other_dicts(x):
    first, second = {"a": x, "b": 2.0}, {"c": 3.0, "a": 4.0}
    return {**first, "z": 1.5, **second}, {"b": 0.5, **first}, first


test_programs = program.test()


def test_an_array_among_results_that_was_never_assigned_is_empty_as_in_numba():
    @hl.njit
    def totals(a, has_more):
        if has_more:
            doubled, column = 2 * a, a[:, 0]
        return a.sum(), doubled, column

    a = np.ones((2, 3))
    assert [np.shape(it) for it in totals(a, False)] == [(), (0, 0), (0,)]
    assert [np.sum(it) for it in totals(a, True)] == [6, 12, 2]


def test_an_array_among_results_that_was_deleted_raises():
    @hl.njit
    def pair(a, is_dropped):
        doubled = 2 * a
        if is_dropped:
            del doubled
        return a, doubled

    with pytest.raises(UnboundLocalError):
        pair(np.ones(2), True)
