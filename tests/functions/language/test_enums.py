"""Members of enums, against the undecorated functions."""

import enum

import numpy as np
import pytest

import hotloop as hl
from hotloop.typed import Dict, List

Level = enum.IntEnum("Level", "LOW MIDDLE HIGH")
Axis = enum.IntEnum("Axis", "ROWS COLUMNS", start=0)
Colour = enum.Enum("Colour", "RED BLUE")


def classify(x):
    return Level.HIGH if x > 1 else Level.LOW


def kept(level):
    levels = [Level.HIGH, level, Level.LOW]
    counts = {level: 1}
    counts[Level.LOW] = counts[2] + 1
    state = Level.LOW
    for other in levels:
        if other > state:
            state = other
    return state, levels, levels[1:], sorted(levels), max(levels), list(counts)


def as_numbers(level):
    compared = level == 2, level is Level.MIDDLE, level != Axis.COLUMNS, bool(Axis.ROWS)
    computed = (
        level + 1,
        -level,
        +level,
        abs(level),
        round(level),
        level / 2,
        int(level),
        level.value,
    )
    mixed = [level]
    mixed.append(7)
    return compared, computed, sum([level, level]), mixed[1], f"{level:03d}", (1.5,) * Level.MIDDLE


def with_arrays(level):
    a = np.arange(12).reshape(Level.HIGH, 4)
    a[Axis.ROWS, level] = level
    for i in range(level):
        a[i, 0] += Level.LOW
    chosen = np.where(a > level, Level.HIGH, Level.LOW)
    made = np.array([level, Level.LOW]), np.full((level, level), level), np.arange(level)
    return a * level, a.sum(axis=Axis.COLUMNS), a[:level], a.shape[Axis.COLUMNS], chosen, made


def plain(x):
    colour = Colour.RED if x else Colour.BLUE
    return colour, colour == Colour.RED, colour.value


@pytest.mark.parametrize(
    ("function", "argument"),
    [
        (classify, 2),
        (kept, Level.MIDDLE),
        (as_numbers, Level.MIDDLE),
        (with_arrays, Level.MIDDLE),
        (plain, 0),
    ],
)
def test_members_behave_as_in_python(function, argument):
    assert repr(hl.njit(function)(argument)) == repr(function(argument))


def test_a_member_is_converted_to_a_declared_number():
    assert repr(hl.njit("f8(f8)")(lambda x: x)(Level.HIGH)) == "3.0"
    assert hl.vectorize(classify)(np.array([0, 2])).tolist() == [1, 3]
    numbers = Dict.empty(hl.int64, hl.int64)
    numbers[Level.LOW] = Level.HIGH
    assert repr(list(numbers.items())) == "[(1, 3)]"


def test_a_container_of_members_takes_nothing_else():
    levels = List([Level.LOW])
    assert hl.typeof(levels) == hl.types.ListType(hl.types.IntEnumMember(Level, hl.int64))
    with pytest.raises(hl.CompileError, match="int64 cannot be converted to Level"):
        levels.append(9)
    assert levels[0] is Level.LOW
