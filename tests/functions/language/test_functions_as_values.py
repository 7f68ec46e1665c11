"""Inner functions that share variables or recurse, and values that are picked at run time."""

import enum

import numpy as np
import pytest
from oracle import Programs

import hotloop as hl

RAMP = np.arange(1.0, 6.0)
program = Programs()


class Status(enum.Enum):
    LOW = "low"
    HIGH = "high"
    EXACT = "exact"


@hl.njit
def double(x):
    return 2 * x


@hl.njit
def negate(x):
    return -x


@program((RAMP,))
def nonlocal_that_widens(a):
    total, calls = 0, 0

    def add(x):
        nonlocal total, calls
        total += x
        calls += 1
        return total

    for x in a:
        add(add(x / 4))
    return total + add(0.5), calls


@program((RAMP,))
def nonlocal_array_replaced_while_it_is_read(a):
    a = a * 2

    def grow():
        def by_one():
            nonlocal a
            a = np.append(a, 1.0)

        by_one()
        return a[-1]

    return a + grow() + grow(), a


@program((0,), (1,))
def nonlocal_that_may_be_unbound(n):
    def remember():
        nonlocal seen
        seen = n

    if n > 5:
        seen = 0
    elif n:
        remember()
    return seen


@program((RAMP,))
def nonlocal_list_that_starts_empty(a):
    batch, count = [], 0

    def flush():
        nonlocal batch, count
        count += len(batch)
        batch = []

    for x in a:
        batch.append(x)
        if x % 2 == 0:
            flush()
    return count, batch


@program((3,))
def counters_with_their_own_state(n):
    def counter(count):
        def step():
            nonlocal count
            count += n
            return count

        return step

    first, second = counter(0), counter(0.5)
    return first(), first(), second()


@program((5,))
def queens(n):
    columns, found = np.zeros(n, np.int64), 0

    def place(row):
        nonlocal found
        if row == n:
            found += 1
            return
        for column in range(n):
            if all(abs(columns[r] - column) not in (0, row - r) for r in range(row)):
                columns[row] = column
                place(row + 1)

    place(0)
    return found


@program((0, RAMP), (1, RAMP), (2, RAMP))
def functions_picked_at_run_time(which, a):
    function = double if which else np.sqrt
    if which == 2:
        function = negate
    listed = [negate, double]
    return function(a + 1).sum(), (double, negate, np.exp)[which](a[0]), listed[which % 2](3)


@program((-1,), (0,), (1,))
def enum_members(x):
    status, last = Status.EXACT, None
    if x:
        status = Status.LOW if x < 0 else Status.HIGH
        last = Status.LOW
    return status, status is Status.LOW, status != Status.HIGH, status.value, last == Status.LOW


@program((RAMP,), (-RAMP,))
def stored_closures_see_later_values(a):
    b, log = a * 2, []
    if a[0] > 0:

        def step(x):
            log.append(x)
            return b + x
    else:

        def step(x):
            return a - x

    table, readers = {0: step, 1: lambda x: a * x * late}, []
    b, late = b + 1, 3
    for n in range(2, 4):
        readers.append([lambda: i for i in range(n)][0])  # noqa: B023, RUF015
    return table[1](2.0), table[0](3.0), log, [read() for read in readers]


@program((0,), (1,), (2,), (3,), (4,))
def except_clauses(case):
    def deeper(n):
        return deeper(n + 1) + 1 if n >= 0 else 0

    error = 5
    try:
        try:
            if case == 1:
                raise SystemExit
            deeper(0 if case == 2 else -1)
            [1, 2, 3][case]
        except RecursionError:
            return -1
        except IndexError as error:
            if case == 3:
                raise error
    except IndexError as other:
        raise KeyError(case) from other
    except:  # noqa: E722
        return -2
    return error


test_programs = program.test()


def test_a_nonlocal_variable_is_not_shared_between_threads():
    @hl.njit(parallel=True)
    def total_of(a):
        total = 0.0

        def add(x):
            nonlocal total
            total += x

        for i in hl.prange(len(a)):
            add(a[i])
        return total

    with pytest.raises(hl.CompileError, match="would race for the nonlocal 'total'"):
        total_of(RAMP)
