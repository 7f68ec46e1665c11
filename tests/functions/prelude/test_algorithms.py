"""The library's algorithms, on enough data to reach all their paths."""

import cmath
import gc
import itertools
import math
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
from prelude_cases import assert_same, function_of, twister

from hotloop import _hotloop, njit, typed
from hotloop._prelude import sorts


def patterns(length):
    rng, ramp = np.random.default_rng(length), np.arange(length, dtype=float)
    shuffled = rng.permutation(ramp)
    yield from (shuffled, ramp, ramp[::-1].copy(), ramp % 7, ramp * 0, shuffled % 3)
    yield np.where(ramp % 4 == 0, -1e300, 1 + shuffled // 2 * 2.0**-52)
    yield np.minimum(ramp, length - ramp)
    yield np.where(shuffled % 5 == 0, np.nan, shuffled)


def test_sorting_and_selection():
    @njit
    def ordered(a, k):
        heap = a[~np.isnan(a)]
        sorts._heap_sort(heap, 0, len(heap))
        return (
            np.sort(a),
            np.argsort(a, kind="stable"),
            np.partition(a, k),
            np.argpartition(a, k),
            heap,
        )

    for length in [*range(1, 30), 100, 257, 3000]:
        for a in patterns(length):
            wanted, k = np.sort(a), length // 3
            values, order, split, split_order, heap = ordered(a, k)
            assert_same((values, order), (wanted, np.argsort(a, kind="stable")))
            assert_same(heap, wanted[~np.isnan(wanted)])
            for result in split, a[split_order]:
                parts = np.sort(result[:k]), result[k : k + 1], np.sort(result[k + 1 :])
                assert_same(np.concatenate(parts), wanted)


@pytest.mark.parametrize("dtype", ["u1", "f8"])
def test_long_scans_find_the_first_match_in_any_block(dtype):
    def scans(a):
        return a.argmax(), a.argmin(), a.max(), np.nanmin(a), a.any(), a.all(), (a > 1).any()

    compiled = njit(scans).optimize()
    for usual, odd in [(0, 2), (1, 0), (1, np.nan if dtype == "f8" else 255)]:
        for position in 0, 63, 64, 1023, 1024, 2999, 3000:
            a = np.full(3000, usual, dtype)
            a[position::1100] = odd
            np.testing.assert_equal(compiled(a.reshape(2, -1)), scans(a))


def test_bits_do_not_depend_on_layout(tier):
    @tier
    @njit
    def moments(a):
        return np.concatenate((a.sum(0), a.sum(1), a.var(0), np.array([a.sum(), a.std()])))

    a = np.random.default_rng(0).normal(size=(40, 50))
    results = [moments(b) for b in (a, np.asfortranarray(a), np.repeat(a, 2, 1)[:, ::2])]
    assert len({result.tobytes() for result in results}) == 1


def test_containers_follow_a_long_history_and_leak_nothing():
    def replay(actions, keys):
        table, seen, rows, total = {0: keys[:1].copy()}, {0}, [keys[:0].copy()], 0
        for action, key in zip(actions, keys):  # noqa: B905
            if action < 4:
                table[key] = np.full(1, key + action)
                seen.add(key)
                rows.insert(key % 5, table[key])
            elif action == 4 and key in table:
                total += table.pop(key)[0]
                seen.discard(key)
            elif action == 5 and len(table) > 0:
                total += table.popitem()[0]
            elif action == 6:
                del rows[1::3]
        return list(table.items()), sorted(seen), rows, total

    rng, compiled = np.random.default_rng(0), njit(replay)
    before = _hotloop.live_blocks()
    for stride in 1, -7, 1 << 40:
        history = rng.integers(0, 7, 3000), rng.integers(0, 200, 3000) * stride
        assert_same(compiled(*history), replay(*history))
    assert _hotloop.live_blocks() == before


def test_structured_arrays_can_be_created_moved_and_indexed():
    def rearrange(a):
        a[a["x"] > 2] = a[0]
        joined = np.concatenate((a, np.zeros(2, a.dtype), np.zeros_like(a)))
        return joined[np.argsort(joined["x"], kind="stable")], a[a["n"] > 0], np.repeat(a.copy(), 2)

    a = np.array([(1.5, 1), (0.5, 0), (4.0, 7)], [("x", "f8"), ("n", "i2")])
    for got, wanted in zip(njit(rearrange)(a.copy()), rearrange(a.copy()), strict=True):
        np.testing.assert_array_equal(got, wanted)


def outcome_of(function, z):
    try:
        return repr(function(z))
    except (ValueError, OverflowError) as error:
        return type(error)


PARTS = [0.0, 1e-310, 1e-9, 0.5, 1.0, 2.0, 709.9, 1e200, 1.7e308, math.inf]
PARTS += [math.nan, *(-part for part in PARTS)]


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "log",
        "log10",
        "sqrt",
        "sin",
        "cos",
        "tan",
        "sinh",
        "cosh",
        "tanh",
        "asin",
        "acos",
        "atan",
        "asinh",
        "acosh",
        "atanh",
    ],
)
def test_complex_functions_have_the_special_values_and_branch_cuts_of_c(name):
    ufunc = name.replace("a", "arc", name[0] == "a")
    compiled = njit(function_of(f"np.{ufunc}(c)")[0])
    checked = njit(function_of(f"cmath.{name}(c)")[0])
    for z in itertools.starmap(complex, itertools.product(PARTS, PARTS)):
        with np.errstate(all="ignore"):
            wanted = getattr(np, ufunc)(z)
        got = compiled(z)
        outcome = outcome_of(checked, z)
        assert outcome in (repr(got), outcome_of(getattr(cmath, name), z)), z
        for actual, expected in (got.real, wanted.real), (got.imag, wanted.imag):
            # C leaves some signs open where a part of the argument or the result is NaN.
            if cmath.isnan(z) or cmath.isnan(wanted) or (math.isinf(z.real) and math.isinf(z.imag)):
                actual, expected = abs(actual), abs(expected)
            elif expected == 0:
                assert math.copysign(1, actual) == math.copysign(1, expected), z
            assert actual == pytest.approx(expected, 1e-13, 1e-300, nan_ok=True), z


def test_the_random_module_gives_the_sequence_of_its_twister():
    def draws(seed):
        if seed is not None:
            random.seed(seed)
        items = [1, 2, 3, 4, 5, 6]
        random.shuffle(items)
        whole = random.randrange(9), random.randrange(2, 50, 3), random.randint(-5, 5)
        bits = random.getrandbits(5), random.getrandbits(50), random.choice(items)
        flat = random.random(), random.uniform(1, 2), random.triangular(0, 3, 1)
        gammas = random.gammavariate(0.4, 2), random.gammavariate(3, 1), random.betavariate(1, 2)
        tails = random.expovariate(2), random.paretovariate(3), random.weibullvariate(1, 2)
        return items, whole, bits, flat, gammas, tails

    compiled, kept = njit(draws), random.getstate()
    for seed in range(20):
        random.setstate(twister(seed).getstate())
        assert_same(compiled(seed), draws(None))
    random.setstate(kept)


def test_the_random_modules_normal_and_circular_deviates():
    @njit
    def draws():
        random.seed(1)
        normal = random.gauss(1, 2), random.normalvariate(0, 1), random.lognormvariate(0, 1)
        return normal, np.array([random.vonmisesvariate(1, 4) for _ in range(2000)])

    (normal, angles), oracle = draws(), np.random.RandomState(1)
    assert_same(normal, (oracle.normal(1, 2), oracle.normal(), oracle.lognormal()))
    assert np.exp(1j * (angles - 1)).mean() == pytest.approx(0.8635, abs=0.03)


def test_each_thread_has_its_own_random_state():
    @njit
    def draw(seed):
        if seed >= 0:
            np.random.seed(seed)
        return np.random.random()

    others = []
    first = draw(5)
    for _ in range(2):
        thread = threading.Thread(target=lambda: others.append(draw(-1)))
        thread.start()
        thread.join()
    assert [first, draw(-1)] == np.random.RandomState(5).random(2).tolist()
    assert others[0] != others[1]


def test_a_generator_lives_as_long_as_compiled_code_holds_it():
    held = njit(lambda rng: typed.List([rng]))(np.random.default_rng(3))
    gc.collect()
    assert njit(lambda held: held[0].random())(held) == np.random.default_rng(3).random()
    assert isinstance(held[0], np.random.Generator)


def test_blas_and_lapack_are_numpys_own_or_else_scipys(tmp_path):
    def run(*setup):
        (script := tmp_path / "script.py").write_text(
            "\n".join(["import sys, hotloop, numpy as np", *setup, ""])
            + "print(hotloop.njit(lambda a: np.linalg.norm(a, 1))(np.eye(2)))\n"
            "a = np.random.default_rng(0).random((9, 9))\n"
            "solved = hotloop.njit(lambda a: np.linalg.solve(a, a @ a))(a)\n"
            "print(np.allclose(solved, a))\n"
        )
        return subprocess.run([sys.executable, script], capture_output=True, text=True, check=False)

    no_scipy = "sys.modules['scipy'] = None"
    no_bundle = "import hotloop._functions.fortran as it; it._linked = lambda *names: None"
    if np.show_config("dicts")["Build Dependencies"]["blas"]["name"] == "scipy-openblas":
        assert run(no_scipy).stdout == "1.0\nTrue\n"
    assert run(no_bundle).stdout == "1.0\nTrue\n"
    refused = run(no_scipy, no_bundle)
    assert refused.stdout == "1.0\n"
    assert "CompileError" in refused.stderr
    assert "pip install scipy" in refused.stderr


def test_a_list_with_nans_is_sorted_as_in_numba():
    ours = njit(lambda a, reverse: np.array(sorted(a, reverse=reverse)))
    # Numba's algorithm also runs in the interpreter, which spares compiling it.
    quicksort = pytest.importorskip("numba.misc.quicksort")
    rng = np.random.default_rng(0)
    for length in 2, 3, 15, 16, 40, 300, 1000:
        a = np.where(np.arange(length) % 7 == 1, np.nan, rng.random(length))
        for reverse, before in (False, lambda x, y: x < y), (True, lambda x, y: x > y):
            theirs = a.tolist()
            quicksort.make_py_quicksort(lt=before, is_list=True).run_quicksort(theirs)
            np.testing.assert_array_equal(ours(a, reverse), theirs)


def test_equal_keys_and_the_sides_of_a_partition_are_in_numbas_order():
    def arranged(a, places):
        return np.argsort(a), np.partition(a, places), np.argpartition(a, places)

    ours, theirs = njit(arranged), pytest.importorskip("numba").njit(arranged)
    rng = np.random.default_rng(0)
    for length in 1, 2, 15, 16, 17, 100, 129, 130, 131, 258, 259, 1000, 3000:
        for a in rng.integers(0, 7, length).astype(float), *patterns(length):
            a, places = a.astype(float), rng.integers(0, length, 2)
            assert_same(ours(a, places), theirs(a, places))
