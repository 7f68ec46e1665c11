"""Calls a random nest on awkward arrays, and compares it with the undecorated function."""

import importlib.util
import re

import numpy as np
from nest_generator import PARAMETERS

import hotloop as hl
from hotloop._cython import module

#: Around the widths of registers, groups, tiles and strips.
SIZES = [
    0,
    1,
    2,
    3,
    4,
    5,
    7,
    8,
    9,
    15,
    16,
    17,
    23,
    31,
    32,
    33,
    47,
    63,
    64,
    65,
    95,
    96,
    97,
    129,
    257,
]


def plain(program):
    exec(f"def nest({PARAMETERS}):\n{program.body()}", names := {})
    return names["nest"]


def compare(compiled, program, seed, iterations):
    """Returns how the calls ended."""
    function, endings = plain(program), []
    for call, count in enumerate(iterations):
        expected = outcome(function, program, [seed, call], count)
        # With NaNs, `min` and `max` differ between Python and compiled code.
        if not np.isfinite(expected[1]).all():
            continue
        with hl.num_threads(1 + call % 4):
            result, memory, table = outcome(compiled, program, [seed, call], count)
        message = f"seed {seed}, call {call}, {program.layout}\n{program.body()}"
        assert result == expected[0], message
        assert memory.tobytes() == expected[1].tobytes(), message
        assert table.tobytes() == expected[2].tobytes(), message
        endings.append("returned" if isinstance(result, tuple) else result.__name__)
    return endings


def as_module(programs, folder):
    """The programs as functions of one Cython module."""
    text = ""
    for number, program in enumerate(programs):
        axes = {"C": program.pick(":, ::1", ":, :"), "F": "::1, :"}.get(program.layout, ":, :")
        index = program.pick("int", "Py_ssize_t")
        types = [*[f"double[{axes}]"] * 3, "double[:]", "double[::1]", "int[:, ::1]"]
        types += ["unsigned char[::1]", *[index] * 4]
        parameters = ", ".join(map(" ".join, zip(types, PARAMETERS.split(", "), strict=True)))
        body = re.sub(r"\bint\(", "<long>(", program.body()).replace("float(", "<double>(")
        text += f"def nest{number}({parameters}):\n    cdef {index} i, j, k\n"
        text += f"    cdef double t, u\n    cdef long best, at\n{body}\n"
    (path := folder / "nests.pyx").write_text(text)
    built = module.build(path, "nests", module.Options(tier="optimized"))
    spec = importlib.util.spec_from_file_location("nests", "nests.py")
    module.execute(built.data, loaded := importlib.util.module_from_spec(spec))
    return [getattr(loaded, f"nest{number}") for number in range(len(programs))], built.report


def outcome(function, program, seed, iterations):
    """What a call of about that many iterations returns or raises, and what it leaves in memory."""
    rng = np.random.default_rng(seed)
    while True:
        n, m, l = rng.choice(SIZES, 3).tolist()  # noqa: E741
        if program.depth == 1:
            n, m, l = int(iterations ** rng.uniform(0.4, 1)), 0, 0  # noqa: E741
        count = [n, max(n, m) * n, n * m * l][program.depth - 1]
        is_cubic = program.depth == 3 and "range(l)" not in program.body()
        if (max(n, m, l) ** 3 // 3 if is_cubic else count) <= iterations and (
            count * 50 > iterations or rng.random() < 0.02
        ):
            break
    length = max(4, max(n, m, l) + int(rng.choice([7, 7, 7, 7, 7, 1, 0, -1])))
    side = length if program.depth > 1 else 4
    size = 2 * (side + 1) ** 2
    memory = rng.uniform(-1, 1, 4 * size + 2 * length)
    starts = [0, rng.choice([size] * 7 + [0, 1, side]), rng.choice([2 * size] * 7 + [size])]
    a, b, c = (_matrix(memory[start:], side, program.layout) for start in starts)
    v = memory[rng.choice([3 * size] * 9 + [side]) :][:length]
    w = memory[rng.choice([-length] * 9 + [3 * size + 1]) :][:length]
    g = rng.integers(1, 3, (side, side), np.int32)
    g[rng.integers(side), 0] = rng.choice([1, 1, 0])
    s = rng.integers(0, rng.choice([3, 256]), length, np.uint8)
    s[: rng.choice([0, 0, length])] = 255
    try:
        with np.errstate(all="ignore"):
            result = tuple(function(a, b, c, v, w, g, s, n, m, l, int(rng.integers(4))))
    except (IndexError, ZeroDivisionError, AssertionError) as error:
        result = type(error)
    return result, memory, g


def _matrix(memory, side, layout):
    if layout == "strided":
        return memory[: 2 * side * side].reshape(side, 2 * side)[:, ::2]
    if layout == "inner":
        return memory[: side * (side + 1)].reshape(side, side + 1)[:, 1:]
    square = memory[: side * side].reshape(side, side)
    return {"C": square, "F": square.T, "reversed": square[::-1]}[layout]
