"""Arrays and lists whose types follow from a number that a loop widens, or that a loop changes."""

import numpy as np
import pytest
from oracle import Programs

import hotloop as hl

RAMP = np.arange(1.0, 6.0)
program = Programs()


@program((RAMP,))
def made_of_a_number_that_widens(a):
    total = 0
    for x in a:
        before = np.full(2, total)
        total += x
    rows = []
    rows.append(np.full(2, total))
    return before, rows, [total]


@program((RAMP,), (RAMP[:1],))
def changed_by_the_first_iteration(a):
    halves, items, total, rounds = np.arange(5), [1, 2], 0, 0
    while halves.sum() > 1:
        for _ in range(2):
            halves = halves // 2 + halves / 8
            if rounds == 1:
                break
        rounds += 1
    for x in a:
        items, total = [item * x for item in items], total + a * x
    return halves, items, total, rounds


test_programs = program.test()


def test_a_variable_has_no_value_if_the_loop_ends_before_its_type_changes():
    @hl.njit
    def halved(n):
        b = np.arange(3)
        for _ in range(n):
            b = b / 2
        return b

    assert halved(2).tolist() == [0, 0.25, 0.5]
    with pytest.raises(UnboundLocalError, match="give it that type before the loop"):
        halved(0)


def test_a_type_that_changes_in_some_iterations_is_refused():
    @hl.njit
    def total(a):
        b, found = np.arange(5), 0
        for x in a:
            found += b[1]
            if x > 2:
                b = a / 2
        return found

    with pytest.raises(hl.CompileError, match="on one path to here"):
        total(RAMP)
