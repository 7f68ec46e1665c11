"""Random programs of nested control flow over numbers, arrays and lists, against the interpreter.

They exercise what hand-written cases miss: the combinations of joins, exits and handlers, and the
reference counts along each. Some use generators and closures, and some are generators themselves.
"""

import random
import runpy

import numpy as np
import pytest
from oracle import agree, seeds

import hotloop as hl

HEADER = """\
import numpy as np
from hotloop.extending import register_jitable

@register_jitable
def either(p, q, k):
    if k % 5 == 4:
        raise KeyError(k)
    return p[::-1] if k % 2 else q + 1

@register_jitable
def turns(p, k):
    for step in range(k):
        p = either(p, p, step + k)
        yield p
        if step == 1:
            yield p * 2

def program(a, n):
    i, j, x, y = n, 1, 0, 0.5
    b, c, maybe, kept = a + 1, np.ones(4), None, [a.copy()]
"""
LAZY_HEADER = """\
    source, scaled = turns(a, 6), (v * j for v in np.arange(9.0))
    readers = [lambda: y + 0.0, lambda: b[0] + i]
"""
#: It inlines `program`, leaves it early, and then takes turns between two of its frames.
CONSUMER = """
generator = register_jitable(program)

def program(a, n):
    seen = []
    try:
        for count, item in enumerate(generator(a, n)):
            seen.append(item)
            if count == 2 * n:
                break
    except KeyError:
        seen.clear()
    first, second = generator(a, n), generator(a, n + 1)
    for item in first:
        seen.append(next(second, item))
    return seen
"""
YIELD = "yield i, j, x + 0.0, y + 0.0, b.copy(), c.copy(), len(kept)"
RESULT = "return i, j, x + 0.0, y + 0.0, b.copy(), c.copy(), maybe is None, len(kept), kept[-1]"

GRAMMAR = {
    "I": [
        "i",
        "j",
        "n",
        "2",
        "(I + I) % 7",
        "(I * I) % 5",
        "I // I",
        "(I if C else I)",
        "len(kept)",
    ],
    "F": ["x", "y", "0.25", "I", "A[I]", "(F + F) / 2", "min(F, F)", "A.sum() / 8", "(F or F)"],
    "A": [
        *["a", "b", "c", "b", "c", "A[::-1]", "((A + A) / 2)", "(A - F)", "np.full(4, 1.5)"],
        *["either(A, A, I)", "(A if C else A)", "kept[I % len(kept)]"],
    ],
    "C": ["I < I", "F > F", "I % 2", "(C and C)", "(C or C)", "not C", "maybe is None"],
}
SIMPLE = [
    *[
        "i = I",
        "j = I",
        "x = F",
        "y = F",
        "x += 0.5",
        "b = A",
        "c = A",
        "b, c = A, A",
        "i, x = j, F",
    ],
    *["b, c = c, b", "b[I] = F", "c[:] = A", "c[1:] -= A[:-1]", "kept.append(A.copy())"],
    *["maybe = A", "maybe = None", "c = c if maybe is None else maybe", "kept[-1] = A * 1"],
    *["assert C", "y = sum([v + j for v in A if v > x]) / 4"],
]
LAZY = [
    *["b = next(source, A)", "y = next(scaled, F)", "source = turns(A, I)", "y = readers[I % 2]()"],
    *["x = sum(v + j for v in A if v > x) / 4", "kept.extend(turns(A, I))"],
    *["y = max(map(lambda v: v * y, A)) / 2", "i = int(any(v[0] > F for v in turns(A, I)))"],
]
LAZY_LOOPS = ["for c in turns(A, I):", "for b in source:", "for y, c in zip(scaled, source):"]


class Writer:
    """`extra` are further simple statements, and `loops` further heads of loops."""

    def __init__(self, seed, extra=(), loops=()):
        self.random, self.lines = random.Random(seed), []
        self.extra, self.loops = extra, loops
        self.is_generator = YIELD in extra

    def expand(self, text, depth=0):
        def word(letter):
            if letter not in GRAMMAR:
                return letter
            choices = GRAMMAR[letter][: 3 if depth > 1 else None]
            return self.expand(self.random.choice(choices), depth + 1)

        head, keyword, rest = text.partition("KeyError")
        return "".join(map(word, head)) + keyword + rest

    def line(self, level, text):
        self.lines.append("    " * level + text)

    def block(self, level, exits):
        for _ in range(self.random.randint(1, 3) + 3 * (level == 1)):
            self.statement(level, exits)

    def statement(self, level, exits):
        kind = self.random.randrange(14 if level < 4 else 8)
        if kind < 3 and self.extra:
            self.line(level, self.expand(self.random.choice(self.extra)))
        elif kind < 7 or (kind == 7 and not exits):
            self.line(level, self.expand(self.random.choice(SIMPLE)))
        elif kind == 7:
            self.line(level, self.expand("if C:"))
            self.line(level + 1, self.random.choice(exits))
        elif kind < 12:
            heads = ["if C:", "for j in range(I):", "for y in A:", "for c in (A, A):"]
            head = heads[kind - 8]
            if kind > 9 and self.loops and self.random.random() < 0.6:
                head = self.random.choice(self.loops)
            if kind == 9 and self.random.random() < 0.4:
                self.line(level, f"w{level} = 0")
                head = f"while (w{level} := w{level} + 1) < 4 and C:"
            self.line(level, self.expand(head))
            self.block(level + 1, exits if kind == 8 else [*exits, "break", "continue"])
            self.clause(level, "else:", exits)
        else:
            self.line(level, "try:")
            self.block(level + 1, exits)
            caught = self.random.choice(
                ["IndexError", "(KeyError, ZeroDivisionError)", "Exception"]
            )
            self.line(level, f"except {caught}:")
            self.block(level + 1, exits)
            self.clause(level, "else:", exits)
            if not self.is_generator:
                self.clause(level, "finally:", [])

    def clause(self, level, head, exits):
        if self.random.random() < 0.35:
            self.line(level, head)
            self.block(level + 1, exits)


@pytest.mark.parametrize("seed", seeds(20))
def test_random_program(seed, tmp_path):
    writer = Writer(seed)
    writer.block(1, [RESULT])
    writer.line(1, RESULT)
    check(tmp_path, HEADER + "\n".join(writer.lines))


@pytest.mark.parametrize("seed", seeds(1))
def test_random_program_with_generators_and_closures(seed, tmp_path):
    writer = Writer(seed, LAZY, LAZY_LOOPS)
    writer.block(1, [RESULT])
    writer.line(1, RESULT)
    check(tmp_path, HEADER + LAZY_HEADER + "\n".join(writer.lines))


@pytest.mark.parametrize("seed", seeds(1))
def test_random_generator(seed, tmp_path):
    writer = Writer(seed, [YIELD], LAZY_LOOPS[:1])
    writer.block(1, ["return"])
    writer.line(1, YIELD)
    check(tmp_path, HEADER + "\n".join(writer.lines) + CONSUMER)


def check(folder, text):
    path = folder / "program.py"
    path.write_text(text + "\n")
    program = runpy.run_path(str(path))["program"]
    try:
        agree(program, *[(np.array([0.5, 2, -1, 3]), n) for n in range(5)])
    except hl.CompileError as error:
        if "a finally clause that always raises" not in str(error):
            raise
        pytest.skip("the grammar can make this, and the compiler refuses it")
