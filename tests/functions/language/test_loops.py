"""Loops that are unchecked, unrolled or run in lanes still do what Python does, bit for bit."""

import math

import numpy as np
import pytest

import hotloop as hl
from support import assert_same_bits, python


def shifted_sum(a, b, out, shift):
    for i in range(len(out)):
        out[i] = a[i + shift] + b[i]


def backwards(a, b, out, shift):
    for i in range(len(out) - 1, -1, -1):
        out[i] = a[i - shift] / 3 - b[i] / 7


def two_quotients(a, b, out, shift):
    for i in range(len(out)):
        out[i] = a[i] / 3
        b[i] = 1 / float(a[i + shift] - 7)


def recurrence(a, b, out, shift):
    for i in range(1, len(out)):
        out[i] = 0.5 * out[i - 1] + a[i + shift]


def edges(a, b, out, shift):
    for i in range(len(out)):
        total = a[i]
        if i > 0:
            total += a[i - 1]
        if i < len(out) - 1:
            total += b[i + 1]
        out[i] = total


def sums_in_place(a, b, out, shift):
    for j in range(len(a)):
        out[shift] += math.sqrt(abs(a[j])) / 3 + math.sqrt(abs(b[j])) / 7


def extremes(a, b, out, shift):
    least, count, last = np.inf, 0, -1.0
    for i in range(len(a)):
        last = abs(a[i]) * (0.0 if b[i] > 5 else -0.0)
        least = min(least, last)
        if b[i] > shift:
            count += 1
    out[0], out[1], out[2] = least, count, last


def inner_sums(a, b, out, shift):
    for i in range(len(out)):
        total = 0.0
        for k in range(shift + 3):
            total += a[i] * b[k] / 3
        out[i] = total


def under_a_flag(a, b, out, shift):
    for i in range(1, len(out)):
        out[i] = out[i - 1] / 2 + (a[i + shift] if shift > 0 else b[i - shift])


def seldom_shifting(a, b, out, shift):
    for i in range(len(out)):
        j = np.uint64(abs(shift)) + np.uint64(i)
        if a[i] * b[i] > a[j] + b[j] + out[i] + out[len(out) - 1 - i]:
            out[: i // 2] = out[1 : i // 2 + 1]


def best_of_columns(a, b, out, shift):
    columns = np.empty((7, len(out)))
    for k in range(7):
        columns[k] = b[k] * a[: len(out)] % 5
    columns[2:4, 20:21] = np.nan
    for i in range(len(out)):
        best = np.uint8(columns[:, i].argmax() + abs(shift))
        out[i] = columns[best, i] + best


LOOPS = [
    shifted_sum,
    backwards,
    two_quotients,
    recurrence,
    edges,
    sums_in_place,
    extremes,
    inner_sums,
]


def outcome(function, memory, starts, step, count, shift):
    memory = memory.copy()
    arrays = [memory[start::step][:count] for start in starts]
    try:
        function(*arrays, shift)
    except (IndexError, ZeroDivisionError) as error:
        return type(error), memory
    return None, memory


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("function", [*LOOPS, under_a_flag, seldom_shifting, best_of_columns])
def test_overlap_wraparound_and_failures_midway(function, step):
    rng, compiled = np.random.default_rng(0), hl.njit(function).optimize()
    for _ in range(150):
        memory = rng.integers(0, rng.choice([7, 200]), 1000).astype(float)
        starts = rng.permutation(3) * rng.choice([0, 1, 5, 300, 300])
        case = memory, starts, step, int(rng.integers(0, 90)), int(rng.choice([0, 0, -2, 1]))
        actual, expected = outcome(compiled, *case), outcome(function, *case)
        assert actual[0] is expected[0], case[1:]
        assert_same_bits(actual[1], expected[1])


@pytest.mark.parametrize("function", LOOPS)
def test_explain_names_the_loops_left_scalar(function):
    text = str(hl.njit(function).optimize().explain(*np.ones((3, 9)), 0))
    assert ("reads or overwrites what an earlier one stored" in text) == (function is recurrence)
    assert ("lanes (" in text) == (function is not recurrence)


def test_a_loop_over_columns_finds_their_maxima_in_lanes():
    def best(matrix, places, values):
        for j in range(len(places)):
            places[j] = matrix[:, j].argmax()
            values[j] = matrix[places[j], j]

    matrix, places = np.random.default_rng(0).random((9, 70)), np.zeros(70, np.uint16)
    matrix[[3, 5], 40] = np.nan
    compiled, values = hl.njit(best).optimize(), np.zeros(70)
    compiled(matrix, places, values)
    assert_same_bits(values, matrix.max(axis=0))
    assert places.tolist() == matrix.argmax(axis=0).tolist()
    assert "left scalar" not in str(compiled.explain(matrix, places, values))


def test_a_table_is_read_at_unsigned_indices_beside_a_store():
    def look_up(table, keys, out):
        for i in range(len(out)):
            out[i] = (out[i] + table[keys[i]]) % 9

    table, keys, out = np.arange(40.0), np.arange(50, dtype=np.uint16), np.ones(50)
    with pytest.raises(IndexError):
        hl.njit(look_up).optimize()(table, keys, out)
    assert out.tolist() == [*((1 + table) % 9), *[1] * 10]


def test_a_short_parallel_loop_starts_no_thread_and_a_long_one_does(tmp_path):
    (tmp_path / "sums.py").write_text(
        "import hotloop as hl\n"
        "@hl.njit(parallel=True)\n"
        "def total(n):\n"
        "    s = 0.0\n"
        "    for i in hl.prange(n):\n"
        "        s += i ** 0.3\n"
        "    return s\n"
    )
    script = f"""
        sys.path.append({str(tmp_path)!r})
        from sums import total
        total(10)
        before = workers()
        total(3_000_000)
        print(before, workers())
    """
    assert python(script, HOTLOOP_NUM_THREADS=3) == "0 2"


def test_constants_that_only_the_optimised_tier_finds_change_no_bits():
    script = """
        def powers(a, out):
            for i in range(len(a)):
                for k in range(4):
                    out[i, k] = a[i] ** (k + 2.0)
                    out[i, k + 4] = np.fmax(k * 1.0, -0.0 * a[i])

        a, first, second = np.linspace(1, 9, 99), np.empty((99, 8)), np.empty((99, 8))
        hl.njit(powers)(a, first)
        hl.njit(powers).optimize()(a, second)
        relu = hl.ElementwiseKernel("T x, T zero", "T y, T z", "y = max(0.0, x); z = max(zero, x)")
        y, z = relu(np.array([-0.0, 0.0, np.nan, -1, 1]), 0.0)
        print(first.tobytes() == second.tobytes(), y.tobytes() == z.tobytes())
    """
    assert python(script, HOTLOOP_TIER="baseline") == "True True"
