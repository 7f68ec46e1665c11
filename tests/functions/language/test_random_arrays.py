"""Random programs of array statements, in both tiers against the undecorated function, bit for bit.

They give fusion its hard cases: temporaries that are read after their operands have changed or
died, arguments that overlap, and shapes and indices that fail halfway. What was stored before an
exception must be there afterwards. All numbers are whole, so that sums are exact in any order.
"""

import random
import runpy

import numpy as np
import pytest
from oracle import seeds

import hotloop as hl
from hotloop import _hotloop

HEADER = """\
import numpy as np
from hotloop.extending import register_jitable

@register_jitable
def mixed(x, y):
    t = x - y
    t = t + np.abs(t)
    return t - x

@register_jitable
def bumped(x):
    x[0] += 1.0
    return x * 2.0

@register_jitable
def same(x):
    return x

@register_jitable
def total(x):
    return np.sum(x + x) % 5.0

def program(a, b, c, row, column, k, p):
    x, y, s, kept = a + 1.0, b.copy(), 1.0, [c * 1.0]
"""

CUTS = ["1:-1", "2:", ":-2"]


class Writer:
    """Every variable is a matrix. Those of `inner` are two rows and two columns smaller."""

    def __init__(self, seed):
        self.random, self.lines, self.count = random.Random(seed), [], 0
        self.full, self.inner, self.masks = ["a", "b", "x", "y"], [], []

    def pick(self, *choices):
        choice = self.random.choice(choices)
        return choice() if callable(choice) else choice

    def recent(self, names):
        return self.random.choice(names[-2:] + names[-1:] + names)

    def cut(self, name):
        return f"{name}[{self.pick(*CUTS)}, {self.pick(*CUTS)}]"

    def matrix(self, is_inner):
        if not is_inner:
            return self.pick(self.recent(self.full), self.recent(self.full), self.special)
        return self.pick(self.cut(self.recent(self.full)), *self.inner[-2:])

    def special(self):
        x = self.recent(self.full)
        return self.pick(
            f"{x}[::-1]",
            f"{x}[:, ::-1]",
            f"same({x})",
            f"bumped({x})",
            f"mixed({x}, {self.recent(self.full)})",
            f"{x}.copy()",
            f"{x}.astype(np.int32).astype(np.float64)",
            f"({x} + kept[-1])",
            f"({x} + np.zeros_like({x}))",
        )

    def broadcast(self):
        x = self.recent(self.full)
        return self.pick(
            "c",
            "row",
            "column",
            "row[k]",
            "s",
            f"{x}[1]",
            f"np.sum({x} > 0, axis=0)",
            f"(np.sum({x}, axis=1, keepdims=True) % 3.0)",
            f"(np.sum({x} + row, axis=0) % 3.0)",
            f"np.max({x}, axis=-1)[:, None]",
            f"np.min({x}, axis=p % 2, keepdims=True)",
            f"np.argmax({x}, axis=1)[:, None]",
        )

    def expression(self, is_inner, depth=2):
        if depth == 0:
            return self.matrix(is_inner)
        x, y = (self.expression(is_inner, self.random.randrange(depth)) for _ in range(2))
        other = "s" if is_inner else self.broadcast()
        return self.pick(
            f"({x} + {y})",
            f"({x} - {y})",
            f"({x} - {other})",
            f"({x} * ({y} > 0))",
            f"np.where({x} > {y}, {other}, {y})",
            f"np.minimum({x}, {y})",
            f"np.floor(np.sqrt(np.abs({x})))",
        )

    def define(self, names, value, prefix="t"):
        self.count += 1
        names.append(f"{prefix}{self.count}")
        return f"{names[-1]} = {value}"

    def through_mask(self):
        if not self.masks:
            return self.define(self.masks, f"{self.expression(False, 1)} > 1", "m")
        m, (x, y) = self.masks[-1], (self.recent(self.full) for _ in range(2))
        return self.pick(
            f"{x}[{m}] = {x}[{m}] - 2.0 * {y}[{m}]",
            f"{x}[{m}] += {y}[::-1][{m}]",
            f"{x}[{m}] = {y}[{m}]",
            f"{x}[{m}] = s",
            f"{x}[{y} > 1] = -1",
            f"{x}[{m}] = {y}[{m}] + len({y}[{m}]) % 3",
        )

    def simple(self):
        x, y = self.recent(self.full), self.recent(self.full)
        own = self.pick(*self.full[2:])
        return self.pick(
            *[lambda: self.define(self.full, self.expression(False))] * 4,
            *[lambda: self.define(self.inner, self.expression(True))] * 2,
            *[self.through_mask] * 2,
            lambda: f"{own} = {self.expression(False)}",
            lambda: f"{own} = {self.expression(False)}",
            lambda: f"{x} {self.pick('+=', '-=')} {self.expression(False, 1)}",
            lambda: f"{self.cut(x)} {self.pick('=', '+=')} {self.expression(True, 1)}",
            lambda: f"{x}[:] = {self.expression(False, 0)}",
            f"{x}[:, 1] -= {y}[:, p % 3]",
            f"{x}[p, 1] = s",
            "x, y = y, x",
            f"kept[-1] = {x} - 1.0",
            f"s = total({x})",
            f"s = np.dot({x}[0] % 3.0, {y}[1] % 3.0) % 4.0",
            f"s = {x}.max() % 3.0 + {y}.shape[1] % 2",
        )

    def block(self, depth, length):
        for _ in range(length):
            indent = "    " * depth
            if depth > 2 or self.random.random() > 0.15:
                self.lines.append(indent + self.simple())
                continue
            header = self.pick("for _ in range(2):", "if p > 1:", "try:")
            before = self.full[:], self.inner[:], self.masks[:]
            self.lines.append(indent + header)
            self.block(depth + 1, self.random.randint(2, 4))
            self.full, self.inner, self.masks = before
            if header == "try:":
                self.lines += [indent + "except IndexError:", indent + "    s = 2.0"]


def outcome(function, seed, layout):
    """What a call gives or raises, and what its arguments hold afterwards."""
    rng = np.random.default_rng(seed)
    n, m = [(3, 3), (5, 9), (40, 7), (6, 70), (35, 33), (180, 190)][seed[1] % 6]
    pool = rng.integers(-3, 4, 8 * n * m).astype(float)

    def matrix(start):
        if layout == "strided":
            return pool[start:][: 2 * n * m].reshape(n, 2 * m)[:, ::2]
        return pool[start:][: n * m].reshape((n, m), order=layout)

    a, b = matrix(0), matrix(rng.choice([0, 1, m, 2 * n * m, 2 * n * m]))
    c = pool[5 * n * m :][: n * m].reshape(n, m)[: rng.choice([1, n, n, n, n, n, n, 2])]
    row, column = pool[rng.choice([0, 6 * n * m]) :][:m], pool[7 * n * m :][:n, None].copy()
    k = rng.integers(-m, m + (rng.random() < 0.2), m)
    try:
        result = function(a, b, c, row, column, k, int(rng.integers(4)))
    except (IndexError, ValueError) as error:
        result = type(error)
    return result, pool


@pytest.mark.parametrize("seed", seeds(4))
def test_random_array_statements(seed, tmp_path):
    writer = Writer(seed)
    writer.block(1, 9)
    writer.lines.append(f"    return s, x, {writer.expression(False, 1)} + 0.0")
    path = tmp_path / "program.py"
    path.write_text(source := HEADER + "\n".join(writer.lines) + "\n")
    program = runpy.run_path(str(path))["program"]
    layout = writer.random.choice(["C", "C", "C", "F", "strided"])
    expected = {call: outcome(program, [seed, call], layout) for call in range(12)}
    compiled, blocks = hl.njit(program), _hotloop.live_blocks()
    for tier in ["first call", "optimized"]:
        for call, wanted in expected.items():
            message = f"{tier}, call {call}\n{source}"
            np.testing.assert_equal(outcome(compiled, [seed, call], layout), wanted, message)
        compiled.optimize()
    assert _hotloop.live_blocks() == blocks
