"""Which calls keep the GIL, and what keeps containers and generators whole when one lets it go."""

import contextlib
import ctypes
import gc
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import hotloop as hl
from hotloop import _hotloop, prange
from hotloop.experimental import jitclass
from hotloop.typed import Dict, List

needs_gil = pytest.mark.skipif(
    not getattr(sys, "_is_gil_enabled", lambda: True)(), reason="this Python has no GIL"
)

c_abs = ctypes.CDLL(None).abs
c_abs.argtypes, c_abs.restype = [ctypes.c_int], ctypes.c_int
has_gil = ctypes.PYFUNCTYPE(ctypes.c_int)(("PyGILState_Check", ctypes.pythonapi))
bad_argument = ctypes.PYFUNCTYPE(ctypes.c_int)(("PyErr_BadArgument", ctypes.pythonapi))


@contextlib.contextmanager
def ticking():
    """An array whose element another thread keeps raising, whenever it can get the GIL."""
    ticks, done = np.zeros(1, np.int64), threading.Event()

    def tick():
        while not done.wait(1e-4):
            ticks[0] += 1

    (thread := threading.Thread(target=tick)).start()
    try:
        yield ticks
    finally:
        done.set()
        thread.join()


@hl.njit
def sees_a_tick(ticks, patience):
    first = ticks.copy()[0]
    return any(ticks.copy()[0] != first for _ in range(patience))


@hl.njit
def fill(a):
    a[:] = 1


def writes_an_element(a):
    a[0, 0] += 1


def writes_a_view_in_a_callee(a):
    fill(a.T[1])


def writes_through_its_own_list(a):
    rows = [np.zeros(2)]
    rows.append(a[0])
    rows[1][0] = 1


def gives_blas_an_output(a):
    np.dot(a.copy(), a.copy(), out=a)


def writes_in_parallel(a):
    for i in prange(len(a)):
        a[i] = i


def calls_c(a):
    c_abs(-1)


def only_reads(a):
    a.sum()


def writes_its_own_arrays(a):
    b = a.copy()
    b[0] = np.sort(a[1])
    fill(b)


def grows_its_own_containers(a):
    values = list(a[0])
    values.append(1.0)
    {i: np.ones(i) for i in range(len(values))}


def calls_blas_and_lapack(a):
    np.linalg.solve(a, a @ a[0])


def observed(action, **options):
    action = hl.njit(parallel=True)(action)

    @hl.njit(**options)
    def call(argument, ticks, patience):
        action(argument)
        return sees_a_tick(ticks, patience)

    return call


@needs_gil
@pytest.mark.parametrize(
    ("action", "argument"),
    [
        (writes_an_element, np.eye(2)),
        (writes_a_view_in_a_callee, np.eye(2)),
        (writes_through_its_own_list, np.eye(2)),
        (gives_blas_an_output, np.eye(2)),
        (writes_in_parallel, np.eye(2)),
        (calls_c, np.eye(2)),
        (lambda items: items.append(1), [1]),
        (lambda pair: fill(pair[1]), (0, np.ones(2))),
        (lambda rng: rng.random(), np.random.default_rng(0)),
    ],
)
def test_a_call_that_others_could_notice_keeps_the_gil(action, argument):
    with ticking() as ticks:
        assert not observed(action)(argument, ticks, 300_000)


@pytest.mark.parametrize(
    ("action", "nogil"),
    [
        (only_reads, False),
        (writes_its_own_arrays, False),
        (grows_its_own_containers, False),
        (calls_blas_and_lapack, False),
        (writes_an_element, True),
        (calls_c, True),
    ],
)
def test_any_other_call_releases_it(action, nogil):
    with ticking() as ticks:
        assert observed(action, nogil=nogil)(np.eye(2), ticks, 500_000_000)


@hl.njit
def slowly(x, steps):
    for _ in range(steps):
        x = 3.7 * x * (1 - x)
    return x


def test_a_function_of_the_c_api_always_has_the_gil():
    def count(n):
        total = 0
        for _ in prange(n):
            total += has_gil() * (slowly(0.5, 100_000) > 0)
        return total

    with hl.num_threads(3):
        for options in {}, {"nogil": True}, {"parallel": True}:
            assert hl.njit(**options)(count)(40) == 40
    assert hl.vectorize(lambda x: has_gil())(np.ones(20_000)).all()


def test_an_exception_that_the_c_api_sets_is_raised():
    with pytest.raises(TypeError, match="bad argument"):
        hl.njit(lambda: bad_argument())()


def test_c_code_on_a_worker_can_take_the_gil_from_a_call_that_keeps_it():
    threads = set()

    @ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
    def in_python(x):
        threads.add(threading.get_ident())
        return x + 1

    @hl.njit(parallel=True)
    def run(out):
        for i in prange(len(out)):
            out[i] = in_python(i) * (slowly(0.5, 500_000) > 0)

    out = np.zeros(8)
    with hl.num_threads(3):
        while len(threads) < 2:
            run(out)
    assert out.tolist() == list(range(1, 9))


def test_a_parallel_cfunc_does_not_wait_for_the_gil_of_its_caller():
    @hl.cfunc("int64(int64)", parallel=True)
    def digits(n):
        total = 0
        for i in prange(n):
            total += len(str(i).upper()) * (slowly(0.5, 500_000) > 0)
        return total

    with hl.num_threads(2):
        assert ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(digits.address)(12) == 14


class Output:
    """Stands for `sys.stdout`, and acts on each piece of text."""

    def __init__(self, action):
        self.write = lambda text: text.isspace() or action(text)


@hl.njit
def sizes_around_print(items):
    before = len(items[0])
    print("now")
    return before, len(items[0])


@pytest.mark.parametrize("outer", [lambda inner: (inner,), lambda inner: List([inner])])
def test_another_thread_cannot_resize_a_container_while_a_call_on_it_prints(outer):
    items, other = List([1.0]), List([1.0])
    items.append(1.0)
    argument, appending = outer(items), threading.Thread(target=items.append, args=[1.0])
    with contextlib.redirect_stdout(Output(lambda _: (appending.start(), appending.join(0.05)))):
        assert sizes_around_print(argument) == (2, 2)
    appending.join()
    assert (len(items), len(other)) == (3, 1)


def test_a_callback_may_use_other_containers_and_read_those_of_its_call():
    items, other, seen = List([np.ones(1)]), List([np.ones(1)]), []

    def use(_):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(other.append, np.ones(1)).result()
            seen.append(pool.submit(list, items).result())
        other.append(np.ones(1))
        seen.append(list(items))

    with contextlib.redirect_stdout(Output(use)):
        sizes_around_print((items,))
    assert (len(other), len(seen)) == (3, 2)


@pytest.mark.parametrize("change", [Dict.clear, lambda table: table.update({0: np.ones(1)})])
def test_a_callback_cannot_free_what_its_call_is_reading(change):
    table = Dict()
    table[0] = np.ones(3)
    with (
        contextlib.redirect_stdout(Output(lambda _: change(table))),
        pytest.raises(RuntimeError, match="from inside a compiled call"),
    ):
        sizes_around_print(table)
    assert len(table[0]) == 3
    change(table)


def is_free(lock):
    """Whether another thread could take it."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(lambda: lock.acquire(False) and not lock.release()).result()


@pytest.mark.parametrize(
    ("nogil", "collect"), [(False, tuple), (True, tuple), (False, list), (True, List)]
)
def test_a_call_holds_the_lock_of_each_generator(nogil, collect):
    @hl.njit(nogil=nogil)
    def draw(generators, fails):
        print("drawing")
        assert not fails
        return [rng.random() for rng in generators]

    first, second = np.random.default_rng(1), np.random.default_rng(2)
    locks, seen = [rng.bit_generator.lock for rng in (first, second)], []
    generators = collect([first, second, first])
    with contextlib.redirect_stdout(Output(lambda _: seen.extend(map(is_free, locks)))):
        drawn = draw(generators, False)
        with pytest.raises(AssertionError):
            draw(generators, True)
    assert seen == [False] * 4
    assert all(map(is_free, locks))
    assert drawn[::2] == np.random.default_rng(1).random(2).tolist()


def test_the_iterations_of_a_parallel_loop_draw_from_one_generator_in_turn():
    def draw(rng, out):
        for i in prange(len(out)):
            out[i] = rng.random()

    serial, parallel, out = hl.njit(draw), hl.njit(parallel=True)(draw), np.zeros(200_000)
    with hl.num_threads(3):
        parallel(np.random.default_rng(0), out)
    np.testing.assert_array_equal(np.sort(out), np.sort(np.random.default_rng(0).random(len(out))))
    codes = [f.explain(np.random.default_rng(0), out[:1]).ir for f in (serial, parallel)]
    assert ["call @hotloop_lock_generator" in code for code in codes] == [False, True]


def test_each_call_raises_the_exception_of_its_own_earliest_callback():
    class Refused(Exception):
        pass

    @hl.njit(parallel=True)
    def report(out, name):
        for i in prange(len(out)):
            out[i] = slowly(0.5, 2_000_000 if i == 0 else 1)
            print(name + str(i))

    def refuse(text):
        time.sleep(1e-3)
        raise Refused(text)

    def call(name):
        with hl.num_threads(3), pytest.raises(Refused) as raised:
            report(np.zeros(6), name)
        return str(raised.value)

    blocks = _hotloop.live_blocks()
    with contextlib.redirect_stdout(Output(refuse)), ThreadPoolExecutor(2) as pool:
        assert list(pool.map(call, "abcdef")) == ["a0", "b0", "c0", "d0", "e0", "f0"]
    gc.collect()
    assert _hotloop.live_blocks() == blocks
    assert not any(type(it) is Refused for it in gc.get_objects())


def test_a_call_inside_a_cleanup_does_not_take_the_exception_on_its_way():
    @hl.njit
    def parse(text):
        try:
            return int(text)
        finally:
            print("done")

    def fail_too(text):
        with contextlib.suppress(ValueError):
            hl.njit(lambda text: int(text))("inner")

    with contextlib.redirect_stdout(Output(fail_too)), pytest.raises(ValueError, match="outer"):
        parse("outer")


def test_a_ufunc_raises_what_its_callback_does():
    parse = hl.vectorize(lambda x: int(f"{x}" + "!" * (x > 2)))
    with pytest.raises(ValueError, match="'3!'"):
        parse(np.arange(9))


def test_except_catches_what_a_callback_raises():
    def parse(texts):
        total = 0
        for i in prange(len(texts)):
            try:
                try:
                    total += int(texts[i]) + texts[i].index("1")
                except (KeyError, TypeError):
                    total += 1000
                except Exception:
                    if texts[i] == "2":
                        raise
                    total += 100
            except ValueError:
                total += 10
        return total

    texts, blocks = ["1", "x", "2", "31"] * 50, _hotloop.live_blocks()
    for parallel in False, True:
        assert hl.njit(parallel=parallel)(parse)(texts) == parse(texts)
    assert _hotloop.live_blocks() == blocks


@jitclass
class Shared:
    text: str
    values: hl.float64[:]
    rounds: int

    def __init__(self):
        self.text, self.values = "1", np.ones(1)


@hl.njit(nogil=True)
def replace_fields(shared, count):
    for i in range(count):
        shared.text, shared.values = str(i) * 5, np.full(i % 50 + 1, 1.0)
        shared.rounds += 1


def test_threads_without_the_gil_take_turns_to_replace_the_fields_of_an_instance():
    shared = Shared()
    replace_fields(shared, 1)
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(replace_fields, shared, 30_000) for _ in range(3)]
        while not calls[-1].done():
            assert shared.text.isdigit()
            assert shared.values.min() == 1
    assert shared.rounds == 90_001


def test_numbers_and_other_instances_do_not_wait_for_such_a_call():
    shared, other, seen = Shared(), Shared(), []

    def use(_):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(replace_fields, other, 2).result(20)
            pool.submit(setattr, shared, "rounds", 5).result(20)
            seen.append(pool.submit(getattr, shared, "rounds").result(20))

    @hl.njit(nogil=True)
    def replace_and_print(shared):
        shared.text = "2"
        print("now")

    with contextlib.redirect_stdout(Output(use)):
        replace_and_print(shared)
    assert (seen, other.rounds) == ([5], 2)


@hl.njit(nogil=True)
def churn(rows, table, count):
    for i in range(count):
        rows.append(np.ones(i % 7 + 1))
        table[len(table)] = i
        if i % 3 == 0:
            rows.pop(0)


@hl.njit(nogil=True)
def all_ones(rows):
    return all(row.min() == 1 for row in rows)


def test_threads_without_the_gil_take_turns_to_resize_a_container():
    rows, table = List([np.ones(1)]), Dict.empty(hl.int64, hl.int64)
    churn(rows, table, 0)
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(churn, rows, table, 900) for _ in range(12)]
        while not calls[-1].done():
            assert all_ones(rows)
            assert rows[0][0] == 1
    assert (len(rows), len(table)) == (7201, 10_800)


def test_threads_that_read_one_container_and_fill_their_own_do_not_wait():
    @hl.njit(nogil=True)
    def copy(source, target, is_first):
        if is_first:
            print("now")
        for item in source:
            target.append(item)

    def copy_meanwhile(_):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(copy, shared, second, False).result(20)

    shared, first, second = List([1, 2]), List([0]), List([0])
    with contextlib.redirect_stdout(Output(copy_meanwhile)):
        copy(shared, first, True)
    assert list(first) == list(second)[:3] == [0, 1, 2]
