"""Writes random nests.

Each family has the shape that some transformation looks for. Its indices, bounds and statements
are then disturbed, so that many programs lie just outside what is legal. Numbers go through `float`
and `int`, so that the interpreter computes as compiled code does, and raises where it raises.
"""

import random

PARAMETERS = "a, b, c, v, w, g, s, n, m, l, p"


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.oddness = self.random.choice([0, 0.04, 0.1, 0.2])
        self.family = FAMILIES[seed % len(FAMILIES)]
        self.lines, self.depth = [], 2
        self.family(self)
        self.layout = self.pick(*["C"] * 4, "F", "reversed", "strided", "inner")

    def pick(self, *options):
        return self.random.choice(options)

    def usually(self, usual, *odd):
        return self.pick(*odd) if self.random.random() < self.oddness else usual

    def at(self, array, *indices):
        shifted = (self.usually(i, f"{i} - 1", f"{i} + 1", f"{i} + p", "p", "0") for i in indices)
        return f"{self.usually(array, 'a') if array in 'bc' else array}[{', '.join(shifted)}]"

    def add(self, level, text):
        self.lines.append("    " * (level + 1) + text)

    def loop(self, level, index, *bounds):
        first = self.pick(*bounds)
        end = first.split(", ")[-1] if "(" not in first and "-" not in first else "n"
        chosen = self.usually(first, f"{end} - 1, 0, -1", f"1, {end}, 2", f"min({end}, p + 20)")
        self.add(level, f"for {index} in range({chosen}):")

    def body(self):
        start = ["    t = u = 0.5", "    best = at = 0"]
        return "\n".join([*start, *self.lines, "    return best, at"]) + "\n"


def product(it):
    it.depth = 3
    left = it.at("b", *it.pick("ik", "ik", "ki"))
    right = it.at(it.pick("b", "c"), *it.pick("kj", "jk"))
    term = it.pick(f"{left} * {right}", f"abs({left} - {right})", f"{left} * {right} * w[k]")
    if it.pick(False, True):
        for level, index in enumerate(it.pick("ijk", "ikj", "jik", "jki", "kij", "kji")):
            it.loop(level, index, {"i": "n", "j": "m", "k": "l"}[index])
        it.add(3, f"{it.at('a', 'i', 'j')} += {term}")
        return
    it.loop(0, "i", "n", "1, n")
    it.add(1, it.pick("pass", "u = w[i]"))
    it.loop(1, "j", "m", "m", "i", "i + 1", "i, m", "i + 1, m", "i, i + p")
    it.add(2, f"t = {it.pick('0.0', 'u', it.at('a', 'i', 'j'), 'w[j]')}")
    it.loop(2, "k", "l", "l", "l", "1, l", "min(i, l)", "j")
    it.add(3, it.pick(f"t += {term}", f"t = min(t, {term})", f"t = t * 0.5 + {term} * u"))
    store = f"{it.at('a', *it.pick('ij', 'ij', 'ji'))} = t"
    it.add(2, it.pick(store, f"{store} * u + j", f"if t > 0: {store}", "a[i, j] = a[j, i] = t"))


def recurrence(it):
    array = it.pick("a", "g")
    near = ["i - 1, j", "i, j - 1", "i - 1, j - 1"] * 3
    near += ["i - 1, j + 1", "i + 1, j", "i, j + 1", "i + 1, j - 1", "i - 1, j + 2", "i - 1, j + 3"]
    x, y, z = (it.at(array, *it.pick(*near).split(", ")) for _ in range(3))
    own = it.at(array, "i", "j")
    it.loop(0, "i", "1, n")
    it.add(1, it.pick("pass", "pass", f"{array}[i, 0] = i", f"{array}[i, 1] = {array}[i - 1, 2]"))
    it.loop(1, "j", "1, m", "1, m", "1, i", "i, m", "max(1, i - 20), min(m, i + 20)")
    if array == "a":
        it.add(2, f"{own} = {it.pick(f'({x} + {y} + {z}) * 0.25', f'b[i, j] + min({x}, {y})')}")
    elif it.pick(False, True):
        it.add(2, "if s[i] == s[j]:")
        it.add(3, f"{own} = {x} + 1")
        it.add(2, "else:")
        it.add(3, f"{it.usually(own, y)} = max({y}, {z})")
    else:
        it.add(2, f"{own} = min({x} + 1, {y} + 2, {z} + int(s[i] != s[j]))")
        it.add(2, it.pick("pass", f"best = max(best, int({own}))", f"at += int({x})"))
    it.add(1, it.pick("pass", "pass", "pass", f"v[i] = {array}[i, 3]", f"{array}[i, 2] = 1"))


def one_row(it):
    it.loop(0, "i", "n")
    it.add(1, f"t = {it.at('v', '0')}")
    it.add(1, f"{it.at('v', '0')} = w[i]")
    it.loop(1, "j", "1, m")
    it.add(2, f"u = ({it.at('v', 'j')} + {it.at('v', 'j - 1')} + t) * 0.25 + b[i, j]")
    it.add(2, f"t = {it.at('v', 'j')}")
    it.add(2, f"{it.at('v', 'j')} = u")


def solve(it):
    it.loop(0, "i", "n")
    total = it.pick("t", "v[i]")
    it.add(1, f"{total} = w[i]")
    it.loop(1, "j", "i", "i", "m", "i + 1", "i + 1, m")
    it.add(2, f"{total} -= {it.at('b', 'i', 'j')} * {it.at(it.pick('v', 'w'), 'j')} * 0.01")
    it.add(1, f"v[i] = float({total}) {it.pick('*', '/')} float(g[i, 0])")
    if it.pick(False, True):
        it.loop(1, "j", "m")
        it.add(2, f"{it.at('a', 'i', 'j')} = {it.at('b', 'i', 'j')} * {total}")


def factorisation(it):
    it.depth = 3
    it.loop(0, "i", "n")
    it.loop(1, "j", "i + 1", "i", "i, n")
    it.add(2, f"t = {it.at('b', 'i', 'j')}")
    it.loop(2, "k", "j", "j", "i")
    it.add(3, f"t -= {it.at('a', 'i', 'k')} * {it.at('a', *it.pick('jk', 'kj'))} * 0.01")
    it.add(2, f"a[i, j] = float(t) {it.pick('*', '/')} float(g[j, 0])")


def stencil(it):
    for level, index in enumerate(it.pick("ij", "ji")):
        it.loop(level, index, {"i": "1, n", "j": "1, m"}[index])
    source = it.at("b", *it.pick("ij", "ji", "ji"))
    other = it.at(it.pick("c", "c", "a"), *it.pick(["i", "j"], ["i - 1", "j"], ["i", "j + 1"]))
    small = f"int({it.at('s', 'j')}) * {it.pick(3, -200, 70000)} + int(s[j - 1]) - int(s[i])"
    small = it.pick(f"abs({small}) >> 1", f"({small}) // 3", f"({small}) ^ 77", f"({small}) % 7")
    it.add(2, it.pick(
        f"{it.at('a', 'i', 'j')} = {source}",
        f"{it.at('a', 'i', 'j')} = {source} + {other} * 0.5",
        f"{it.at('a', 'i', 'j')} = {source} if {other} > 0 else w[j]",
        f"if {source} > 0: {it.at('a', 'i', 'j')} += {other}",
        f"{it.at('g', 'i', 'j')} = {small}",
        "a[i, j], a[j, i] = a[j, i], a[i, j]",
    ))  # fmt: skip


def boundaries(it):
    def near(index, length, *offsets):
        x = f"{index} + {it.pick(*offsets)}"
        length = it.usually(length, "l + 1", "64", f"{length} - 1")
        wrapped = [f"({x}) % {length}", f"({x} + {length}) % {length}", x]
        return it.pick(*wrapped, f"min(max({x}, 0), {length} - 1)", f"max({x}, 0)")

    rows = it.pick("i", "i", "i", "p")
    it.loop(0, "i", "n", "n", "1, n")
    it.loop(1, "j", "m", "m", "p, m")
    own, source = it.at("a", rows, "j"), it.pick("b", "b", "a")
    store = it.pick(f"{own} = t", f"{own} += t", "best += int(t > 0)", "a[i, (j + 1) % m] = t")
    if it.pick(False, True):
        for sign in it.pick("+", "+-"):
            cell = f"{source}[{near('i', 'n', -1, 0, 1)}, {near('j', 'm', -2, -1, 1, 'p')}]"
            test = it.pick("", "", "if j > 0: ", "if j != m - 1: ", "if i > 0 and j < m - 2: ")
            it.add(2, f"t = {it.at('c', 'i', 'j')}" if sign == "+" else "pass")
            it.add(2, f"{test}t {sign}= {cell} * 0.25")
        it.add(2, it.pick("pass", "pass", "if i == 0 or j == 0: continue"))
    elif it.pick(False, False, True):
        it.add(2, "t = 0.0")
        it.loop(2, "k", "j - 1, j + 2", "j, j + p", "max(0, j - p), min(m, j + p + 1)", "i - p, i")
        test = it.pick("", "if 0 <= k < m: ")
        it.add(3, f"{test}{it.pick('t', own)} += {it.at(source, 'i', 'k')} * 0.1")
    else:
        it.add(2, "t = 0.0")
        it.loop(2, "k", "-p, p + 1", "-1, 2", "p")
        total = it.pick("t", own)
        guarded = f"if 0 <= j {it.usually('+', '-')} k < m: {total} += {source}[i, j + k] * 0.1"
        clamped = f"{total} += {source}[{near('i', 'n', 0, 'k')}, {near('j', 'm', 'k', '-k')}] / 8"
        it.add(3, it.pick(guarded, clamped, clamped + " / (2.0 + abs(float(w[j])))"))
    it.add(2, store)


def columns(it):
    it.loop(0, "j", "m")
    it.add(1, f"t = {it.at('w', 'j')}")
    for _ in range(it.pick(1, 2)):
        it.loop(1, "i", "1, n")
        it.add(2, it.pick("t = t * 0.5 + b[i, j]", f"t += {it.at('a', 'i - 1', 'j')} * 0.01"))
        it.add(2, it.pick(f"{it.at('a', 'i', 'j')} = t", "v[j] += t", "if t > 1: break"))
    it.add(1, it.pick("v[j] = t", "pass"))


def paths(it):
    it.depth = 3
    for level, (index, end) in enumerate(zip("kij", "lnm", strict=True)):
        it.loop(level, index, end)
    through = f"{it.at('a', 'i', 'k')} * 0.5 + {it.at('a', 'k', 'j')} * 0.25"
    it.add(3, f"a[i, j] = {it.pick(f'min(a[i, j], {through})', through)}")


def search(it):
    it.depth = 1
    it.loop(0, "i", "n", "p, n", "n - 1, -1, -1")
    x, rare = it.at("w", "i"), f"{it.at('w', 'i')} > {it.pick(0, 0.9, 0.999)}"
    it.add(1, it.pick("pass", "pass", "best += int(s[i])", f"v[i] = {x} * 2"))
    it.add(1, it.pick(
        f"if {rare}: return i, best",
        f"if {rare}: at = i; break",
        f"if {x} > t: t, at = {x}, i",
        f"if {x} <= w[at]: at = i",
        f"if {rare}: at = i",
        f"if {rare}: v[at] = {x}; at += {it.pick(1, 1, 3)}",
        f"if int(s[i]) == int(s[i - 1]) + {it.pick(0, 250)}: v[at] = i; at += 1",
    ))  # fmt: skip


def small_totals(it):
    it.depth = 1
    it.loop(0, "i", "n", "p, n")
    term = it.pick("int(s[i])", "int(s[i]) - int(s[i - 1])", "int(s[i] > 1)", "-int(s[i]) * 99")
    it.add(1, it.pick(f"best += {term}", f"if w[i] > 0: best -= {term}", "pass"))
    it.add(1, it.pick(f"at = max(at, {term})", f"at = min(at, {term})", "at += int(s[i] > 0)"))
    it.add(1, it.usually("pass", "assert w[i] < 0.9999"))


# Their number is no multiple of five, so that each also comes up in a module.
FAMILIES = [
    *[product, recurrence, stencil, search, solve, columns, small_totals],
    *[product, recurrence, one_row, factorisation, paths, stencil, boundaries, search, boundaries],
]
