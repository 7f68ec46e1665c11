"""`datetime64` and `timedelta64` give NumPy's values and units."""

import numpy as np
import pytest

import hotloop as hl

DAYS = np.array(["2024-02-29", "1600-03-01", "NaT", "1969-12-31", "2024-02-29"], "M8[D]")
SPANS = np.array([90, -7, 0, "NaT", 3600], "m8[s]")
EPOCH = np.datetime64("1970-01-01T00", "h")


def assert_same(got, expected):
    for position, (one, other) in enumerate(zip(got, expected, strict=True)):
        assert np.asarray(one).dtype == np.asarray(other).dtype, position
        np.testing.assert_array_equal(one, other, str(position))


def agree(function, *arguments):
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    compiled = hl.njit(function)
    assert_same(compiled(*arguments), expected)
    return compiled, expected


def test_arithmetic_in_both_tiers():
    def arithmetic(days, spans):
        minute = np.timedelta64(1, "m")
        scaled = spans * 3, spans * 0.5, spans / 4, spans / minute, spans // minute, spans % minute
        return (*scaled, days + spans, days - EPOCH, -spans, days < EPOCH, days[0] != days[2])

    compiled, expected = agree(arithmetic, DAYS, SPANS)
    assert_same(compiled.optimize()(DAYS, SPANS), expected)


def test_the_calendar():
    def units(days):
        months = days.astype("M8[M]")
        return (
            months,
            days.astype("M8[Y]"),
            days.astype("M8[W]"),
            months.astype("M8[s]"),
            days - months,
        )

    agree(units, np.append(np.arange(-800_000, 800_000, 29).astype("M8[D]"), DAYS))


def test_library_functions():
    def library(days, spans):
        known = days[~np.isnat(days)]
        ordered = (
            np.sort(days),
            np.argsort(known, kind="stable"),
            np.searchsorted(np.sort(days), days),
        )
        extremes = (
            days.min(),
            known.max(),
            np.argmax(days),
            np.maximum(days, EPOCH),
            min(known[0], known[1]),
        )
        sums = spans[:3].sum(), np.cumsum(spans), np.diff(days), spans[:3].mean()
        made = np.full(2, known[0]), np.zeros(2, spans.dtype), np.array([known[1], known[0]])
        views = days.view(np.int64), days.astype(np.int64), np.where(days > EPOCH, days, known[1])
        return (
            *ordered,
            *extremes,
            *sums,
            *made,
            *views,
            np.unique(known),
            np.arange(known[0], known[0] + 3),
        )

    agree(library, DAYS, SPANS)


def test_records_and_keys():
    def latest(events):
        seen = {events[0]["when"]: 0}
        for event in events:
            seen[event["when"]] = seen.get(event["when"], 0) + 1
        return seen[events["when"][0]], events["when"] + events[0]["wait"]

    agree(
        latest,
        np.array(
            [(DAYS[0], 5), (DAYS[1], 6), (DAYS[0], 7)], [("when", "M8[D]"), ("wait", "m8[h]")]
        ),
    )


def test_ufuncs():
    later = hl.vectorize(lambda when, n: when + n * np.timedelta64(1, "h"))
    gap = hl.vectorize(["NPTimedelta('s')(NPDatetime('s'), NPDatetime('s'))", "f8(f8, f8)"])(
        lambda a, b: a - b
    )
    add = hl.vectorize(lambda a, b: a + b)

    @hl.guvectorize([(hl.types.NPDatetime("D")[:], hl.types.NPTimedelta("D")[:])], "(n)->()")
    def extent(days, out):
        out[0] = days[-1] - days[0]

    got = (
        later(DAYS, 2),
        gap(DAYS, EPOCH),
        gap(3, 1),
        extent(DAYS[:4].reshape(2, 2)),
        add.reduce(SPANS[:3]),
    )
    expected = DAYS + np.timedelta64(2, "h"), (DAYS - EPOCH).astype("m8[s]"), 2.0
    assert_same(got, (*expected, DAYS[1:4:2] - DAYS[:4:2], SPANS[:3].sum()))
    add.at(spans := SPANS.copy(), [0, 0], SPANS[1])
    assert (spans[0], gap.types) == (np.timedelta64(76, "s"), ["dd->d", "MM->m"])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda days: days + np.timedelta64(1, "M"), "no common unit"),
        (lambda days: days[0] + days[1], r"\+ is not defined for datetime64\[D\]"),
    ],
)
def test_refusals(function, message):
    with pytest.raises(hl.CompileError, match=message):
        hl.njit(function)(DAYS)


def test_a_key_of_a_finer_unit_is_not_rounded():
    def look_up(day, hour):
        return hour in {day: 1}, hour in {day}, (hour, 1) in {(day, 1)}

    compiled, day = hl.njit(look_up), DAYS[0]
    assert compiled(day, day + np.timedelta64(0, "h")) == (True,) * 3
    assert compiled(day, day + np.timedelta64(5, "h")) == (False,) * 3
