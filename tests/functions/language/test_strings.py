"""Strings, bytes and arrays of them give Python's and NumPy's values, and are freed."""

import itertools
import random

import numpy as np
from oracle import Programs, agree

import hotloop as hl
from hotloop import _hotloop

program = Programs()
test_program = program.test()

#: Each width, a lone surrogate, letters whose case changes their number, and several spaces.
LETTERS = "abAB 01_,'\"\\\t\n\r\x1c\x85\xa0ßéÿŉǅİΣς\u0301ﬁ٣²\u2028\ud800😀𐐀"
GREETING = "¡hola, 世界!"


def texts(seed, count, longest):
    rng = random.Random(seed)
    for _ in range(count):
        letters = rng.sample(LETTERS, rng.randint(1, 5))
        yield "".join(rng.choices(letters, k=rng.randint(0, longest)))


def same_in_baseline(function, calls):
    """The runtime's routines are the same code in both tiers, so one is enough."""

    def outcome(function, arguments):
        try:
            return repr(function(*arguments))
        except ValueError as error:
            return str(error)

    compiled = hl.njit(function)
    for arguments in calls:
        assert outcome(compiled, arguments) == outcome(function, arguments), arguments


@program(("GATTACA", "GACTATA"), ("añb😀", "a世bc"), ("", "x"), ("ab", "a"))
def characters(s, t):
    differences = vowels = 0
    for i in range(len(s)):
        differences += s[i] != t[i]
    for c in s:
        vowels += c in "AEIOU" or "a" <= c <= "e"
    return differences, vowels, s[-1:], t[1::2], s < t, [ord(c) for c in reversed(t)], GREETING[7]


@program(("one two 世 two one two",), ("",))
def as_keys(text):
    counts = {"two": 0, "é": 0}
    for word in text.split():
        counts[word] = counts.get(word, 0) + 1
    tag = ("zero", "", "二", "three", "four")[len(counts) % 5]
    return tag, counts, sorted(counts), hash(text[:3]) == hash("one"), hash(text)


@program(("ab", 40), ("世", 3))
def appending_leaves_other_strings_alone(piece, n):
    s, kept = "", [""]
    for i in range(n):
        before = s
        s += piece if i % 7 else "😀"
        kept.append(before + "!")
    return s, kept


@program((50,))
def dropped_by_exceptions(n):
    total = 0
    for i in range(n):
        try:
            word = "row " + str(i)
            total += int(word[i % 5 :])
            raise KeyError(word.upper())
        except (KeyError, ValueError):
            total += 1
    return total


NAMES = np.array(["pear", "fig", "", "世界", "a\0b"])
PEOPLE = np.array(
    [(b"ann", "é", 3), (b"bob", "xyz", 4)], [("id", "S3"), ("tag", "U3"), ("n", "i1")]
)


@program((NAMES, PEOPLE))
def arrays_of_strings(names, people):
    names[0], names[1] = names[1], names[0]
    names[2] = names[0] + names[1]
    people[0]["tag"], people[1]["id"] = "too long", b"x"
    made = np.zeros(2, "U2")
    made[0] = people[1]["tag"]
    return (
        [name + "!" for name in names],
        names == "fig",
        np.unique(names),
        np.flatnonzero(made),
        made,
        people[0]["id"],
    )


def test_methods_agree_on_random_texts():
    def methods(s, part, i):
        found = s.find(part, i), s.rfind(part, 0, i), s.count(part), s.endswith(part), s <= part
        cases = s.lower(), s.upper(), s.title(), s.swapcase(), s.capitalize(), s.casefold()
        sorts = s.isalnum(), s.istitle(), s.islower(), s.isspace(), s.isprintable(), s.isdigit()
        cut = s.split(None, i), s.rsplit(None, i), s.splitlines(), s.strip(part), s[i::-2]
        return found, cases, sorts, cut, s.replace(part, "é", i), repr(s), hash(s[1:])

    calls = zip(texts(0, 1500, 9), itertools.cycle(range(-3, 4)), strict=False)
    same_in_baseline(methods, [(s, (s + "世")[i % 3 :][: abs(i) % 3], i) for s, i in calls])


def test_sorting_is_stable_in_either_direction():
    def orders(words):
        return sorted(words), sorted(range(len(words)), key=lambda i: words[i], reverse=True)

    same_in_baseline(
        orders, [([start + text for start in ("", "\0", "sevens") for text in texts(1, 300, 9)],)]
    )


def test_numbers_are_formatted_and_parsed_as_in_python():
    def formats(x, n, spec):
        return format(x, spec) if spec[-1:] not in ("d", "x", "b") else format(n, spec), str(x)

    def parses(text, base):
        return (float(text), 0) if base == 1 else (0.0, int(text, base))

    rng = random.Random(0)
    parts = (
        ["", "<", "世^", "0="],
        "+ -",
        ["", "z", "#"],
        ["", "0"],
        ["", "9", "12"],
        ["", "", ",", "_"],
    )
    parts += ["", "", ".0", ".3", ".17"], ["", *"eEfgG%dxb"]
    floats = [
        0.0,
        -0.0,
        -1e-9,
        0.5,
        2.5,
        100.0,
        1e16,
        2.0**-25,
        5e-324,
        np.inf,
        np.nan,
        -1234567.891,
    ]
    numbers = [(rng.choice(floats), rng.randrange(-(2**63), 2**63) >> i % 64) for i in range(3000)]
    same_in_baseline(formats, [(*pair, "".join(map(rng.choice, parts))) for pair in numbers])
    pieces = [*"0011789__+-. ebx٣\x1c\u2028", "0x", "inf", "NaN"]
    numerals = ["".join(rng.choices(pieces, k=rng.randint(0, 4))) for _ in range(3000)]
    same_in_baseline(parses, [(text, rng.choice([0, 1, 1, 10, 16])) for text in numerals])


def test_templates_need_no_interpreter():
    def templates(s, n, x):
        percent = "%5s|%-4d|%+08.2f|%#x|%r%%" % (s, n, x, n, s)  # noqa: UP031
        return percent, "{1:>4}{0!r}{{{k:.1e}}}".format(s, n, k=x), f"{n:03}{x}{n > 0}"  # noqa: UP032

    agree(templates, ("é", -12, 2.675))


def test_a_typed_container_keeps_its_strings():
    @hl.njit
    def fill(words, text):
        words.append(text[2:])
        words.append("constant")

    words, blocks = hl.typed.List.empty_list(hl.types.unicode_type), _hotloop.live_blocks()
    fill(words, "".join(["te", "mporary 世"]))
    del fill
    assert list(words) == ["mporary 世", "constant"]
    del words
    assert _hotloop.live_blocks() <= blocks


def test_bytes_go_where_a_read_only_array_is_wanted():
    first = hl.njit([(hl.types.Array(hl.uint8, 1, "C", readonly=True),)])(lambda a: a[0])
    both = hl.njit(lambda data, buffer: (np.frombuffer(data, np.uint16), buffer.decode(), data[1]))
    viewed, decoded, byte = both(b"\1\2", bytearray(b"ok"))
    assert (first(b"a"), viewed.tolist(), decoded, byte) == (97, [513], "ok", 2)


def test_narrow_floats_have_the_text_that_numpy_gives_them():
    def texts_of(a, template):
        x = a[0]
        plain = str(x), repr(x), f"{x} {x!s:>12} {x:.3f}", "%s" % x, template % (x, x)  # noqa: UP031
        if x < 0:
            raise ValueError(f"{x!s} is negative")
        return plain, str((x, 1)), str(np.complex64(x))

    same_in_baseline(texts_of, [(np.float32([x]), "%s %r") for x in (0.1, -0.7, 1e7, np.nan)])
