"""`njit` and `jit`: options, signatures, attributes, errors and tiers."""

import copy
import ctypes
import inspect
import pickle
import sys
import traceback

import numpy as np
import pytest

import hotloop as hl
from hotloop import types
from hotloop.extending import is_jitted, overload, overload_method, register_jitable

SCALE = 2
WEIGHTS = np.ones(3)


class Refusal(Exception):
    pass


@hl.njit(cache=True, nogil=True, fastmath={"nnan"}, inline="always", debug=False, nopython=True)
def add_up(a: np.ndarray, start=0.0):
    """Sum an array."""
    for x in a:
        start += x
    return start


def test_it_looks_like_the_function():
    assert (add_up.__name__, add_up.__doc__) == ("add_up", "Sum an array.")
    assert add_up.__module__ == __name__
    assert inspect.signature(add_up) == inspect.signature(add_up.py_func)
    assert add_up.__annotations__ == {"a": np.ndarray}
    assert add_up.__wrapped__ is add_up.py_func
    assert pickle.loads(pickle.dumps(add_up)) is copy.deepcopy(add_up) is add_up
    assert (is_jitted(add_up), is_jitted(add_up.py_func)) == (True, False)
    assert add_up(np.arange(4.0), start=1) == 7


def test_a_function_that_is_loaded_again_is_not_compiled_again():
    data = pickle.dumps(hl.njit(lambda x: x * SCALE))
    assert pickle.loads(data)(4) == 8
    assert pickle.loads(data).signatures == [(hl.int64,)]


def test_it_binds_as_a_method():
    class Pair(tuple):
        second = hl.njit(lambda self: self[1])
        twice = staticmethod(hl.jit()(lambda x: 2 * x))

    assert (Pair((1, 2)).second(), Pair.twice(4), Pair.second((5, 6))) == (2, 8, 6)


def test_one_variant_is_compiled_for_each_list_of_types():
    function, x = hl.njit(lambda a, b, c, d, e, f: a[0] + f[0]), np.ones(4)
    assert function.signatures == []
    assert function(*[x] * 6) == function(*[x[1:]] * 6) == 2
    assert function.nopython_signatures == [hl.float64(*[hl.float64[::1]] * 6)]
    function(*[x] * 5, x[::2])
    assert function.signatures[1][5] == hl.float64[:]


@pytest.mark.parametrize(
    "signature",
    ["f4(f8[:], i4)", hl.float32(hl.float64[:], hl.int32), ["c8(c8[:], i8)", "f4(f8[:], i4)"]],
)
def test_a_signature_converts_arguments_and_result(signature):
    pick, x = hl.njit(signature)(lambda a, i: a[i]), np.array([0.5, 0.1])
    assert pick(x, 1) == pick(x, True) == pick(x[::-1], np.uint8(0)) == float(np.float32(0.1))
    assert pick.signatures[-1] == (hl.float64[:], hl.int32)
    with pytest.raises(OverflowError, match="int32"):
        pick(x, 2**40)
    with pytest.raises(TypeError, match="No matching definition"):
        pick(np.arange(2), 0)


def test_optional_tuple_and_function_parameters():
    @hl.njit((hl.optional(hl.float64), types.UniTuple(hl.float32, 2)))
    def choose(x, pair):
        return pair[1] if x is None else x + pair[0]

    assert repr((choose(None, (1, 2)), choose(3, (1, 2.0)))) == "(2.0, 4.0)"
    unary = types.FunctionType(hl.float64(hl.float64))
    apply = hl.njit(hl.float64(unary, hl.float64))(lambda f, x: f(x))
    assert apply(hl.njit(lambda x: -x), 2.0) == -2


def test_a_signature_with_a_function_type_converts_as_any_other():
    whole = types.FunctionType(hl.int64(hl.int64))
    apply = hl.njit(hl.float32(whole, hl.float32))(lambda f, x: f(5.9) + x)
    halve, absolute = hl.njit(lambda n: n / 2), ctypes.CDLL(None).labs
    absolute.argtypes, absolute.restype = [ctypes.c_long], ctypes.c_long
    in_function = hl.njit(lambda f, x: apply(f, x))
    for call in apply, in_function:
        assert [call(halve, 0.1), call(absolute, 0.1)] == np.float32([2.1, 5.1]).tolist()
    with pytest.raises(TypeError, match="does not have the signature"):
        apply(hl.njit("f8(f8)")(halve.py_func), 1.0)


def test_compile_and_disable_compile():
    halve = hl.njit(lambda x: x / 2)
    halve.compile("int64(float64)")
    assert halve.nopython_signatures == [hl.int64(hl.float64)]
    halve.disable_compile()
    assert (repr(halve(5)), len(halve.signatures)) == ("2", 1)


def test_globals_are_frozen_until_recompile(monkeypatch):
    monkeypatch.setitem(globals(), "WEIGHTS", np.ones(3))
    scaled = hl.njit(lambda i: SCALE * WEIGHTS[i])
    assert scaled(1) == 2
    monkeypatch.setitem(globals(), "SCALE", 3)
    WEIGHTS[1] = 5
    assert scaled(1) == 2
    scaled.recompile()
    assert scaled(1) == 15


def test_options_take_effect():
    def divide(x, y):
        quotient = x / y
        return quotient

    with pytest.raises(ZeroDivisionError):
        hl.njit(divide)(1.0, 0.0)
    assert hl.njit(error_model="numpy")(divide)(1.0, 0.0) == np.inf
    assert hl.njit(locals={"quotient": hl.int32})(divide)(7.0, 2.0) == 3
    inside = np.arange(4.0)[:2]
    assert hl.njit(boundscheck=False)(lambda a: a[3])(inside) == 3
    with pytest.raises(IndexError):
        hl.njit(lambda a: a[3])(inside)


@pytest.mark.parametrize(
    ("decorate", "error", "message"),
    [
        (lambda: hl.njit(paralel=True), TypeError, "unknown option 'paralel'"),
        (lambda: hl.njit(error_model="c"), ValueError, "error_model"),
        (lambda: hl.njit(fastmath={"quick"}), ValueError, "quick"),
        (lambda: hl.njit(len), TypeError, "only a Python function"),
        (lambda: hl.njit(add_up), TypeError, "compiled already"),
    ],
)
def test_misuse_of_the_decorator(decorate, error, message):
    with pytest.raises(error, match=message):
        decorate()


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (hl.njit(lambda x, **named: x), hl.CompileError, "with ..kwargs"),
        (hl.njit("f9(f8)")(lambda x: x), hl.CompileError, "cannot read the signature"),
        (hl.njit("f8(f8, f8)")(lambda x: x), hl.CompileError, "has 1 parameter"),
        (hl.njit("f8(f8)")(lambda x: open(x)), hl.errors.TypingError, "open"),  # noqa: SIM115
    ],
)
def test_a_faulty_function_fails_only_when_it_is_used(function, error, message):
    with pytest.raises(error, match=message):
        function(1.0)


def test_an_exception_has_its_class_arguments_and_line(tier):
    @hl.njit
    def check(x):
        if x < 0:
            raise Refusal("too low", x, (1, 2.5))

    with pytest.raises(Refusal) as caught:
        tier(hl.njit(lambda x: check(x - 1)))(-1.5)
    last = traceback.extract_tb(caught.tb)[-1]
    assert caught.value.args == ("too low", -2.5, (1, 2.5))
    assert (last.filename, last.name) == (__file__, "check")
    assert last.line.startswith("raise Refusal")


def test_a_type_error_three_calls_deep_is_short_and_points_at_its_line():
    third = hl.njit(lambda x: x.no_such_thing)
    second = hl.njit(lambda x: third(x))
    with pytest.raises(hl.CompileError) as caught:
        hl.njit(lambda x: second(x))(1)
    assert "lambda x: x.no_such_thing" in str(caught.value)
    assert len(str(caught.value).splitlines()) <= 12


def test_print_goes_through_sys_stdout(capsys, monkeypatch):
    show = hl.njit(lambda a: print("sum", a[0] + 1, a, (1, None), end="!\n"))
    show(np.arange(2))
    assert capsys.readouterr().out == "sum 1 [0 1] (1, None)!\n"
    monkeypatch.setattr("sys.stdout", 5)
    with pytest.raises(AttributeError, match="write"):
        show(np.arange(2))


def test_runaway_recursion_is_an_error(tier):
    @hl.njit
    def depth(n):
        return 0 if n == 0 else 1 + depth(n - 1)

    assert tier(depth)(1000) == 1000
    with pytest.raises(RecursionError):
        depth(-1)


def test_only_large_calls_wait_for_optimized_code():
    def count(n):
        found = 0
        for i in range(n):
            found += i % 3 == 0
        return found

    def tier_of(function, *args):
        return str(hl.njit(function).explain(*args)).split("tier: ")[1].split()[0]

    assert (tier_of(count, 100), tier_of(count, 10**9)) == ("baseline", "optimized")
    assert tier_of(add_up.py_func, np.ones(100)) == "baseline"
    assert tier_of(add_up.py_func, np.ones(1 << 20)) == "optimized"
    assert tier_of(lambda n: n + 1, 10**9) == "baseline"


def test_explain():
    @hl.njit
    def smooth(a, out):
        for i in range(len(a)):
            out[i] = 2 * a[i]
        for i in range(1, len(a)):
            out[i] += out[i - 1]

    out = np.zeros(8)
    explanation = smooth.optimize().explain(np.ones(8), out=out)
    assert str(explanation).startswith("smooth(a: float64[::1], out: float64[::1])")
    assert "lanes" in str(explanation)
    assert "for i in range(1, len(a))" in str(explanation)
    assert ("func" in explanation.ir, "ret" in explanation.assembly) == (True, True)
    assert not out.any()


def test_type_objects():
    signature = hl.float64(hl.int32, hl.f4[:, ::1])
    assert (signature.return_type, signature.args[0]) == (hl.double, types.intc)
    assert signature.args[1] == types.Array(hl.float32, 2, "C") == hl.typeof(np.ones((2, 2), "f4"))
    assert (hl.f8[::1, :].layout, hl.f8[:, :].layout, hl.f8[:, :].ndim) == ("F", "A", 2)
    assert hl.typeof((1, 2)) == types.UniTuple(hl.int64, 2) == types.Tuple([hl.int64] * 2)
    assert isinstance(hl.typeof((1, 2.0)), types.Tuple)
    assert (hl.uint8.bitwidth, hl.uint8.signed, hl.int8.minval) == (8, False, -128)
    assert repr(hl.float32(0.5)) == repr(np.float32(0.5))
    assert hl.from_dtype(np.dtype([("a", "i1")])).typeof("a") == hl.int8
    nested = types.DictType(types.unicode_type, types.Tuple([hl.f8[:], hl.optional(hl.b1)]))
    assert pickle.loads(pickle.dumps(nested)) == nested


def size_of(x, extra=0):
    raise NotImplementedError


@overload(size_of)
def _size_of(x, extra=0):
    if isinstance(x, types.Array):
        ndim = x.ndim
        return lambda x, extra=0: x.size * ndim + extra
    if isinstance(x, types.Integer):
        return lambda x, extra=0: 1
    if isinstance(x, types.Complex):
        raise hl.errors.TypingError("complex numbers have no size")
    return None


@overload_method(types.Array, "last")
def _last(a):
    return lambda a: a[-1]


@hl.extending.overload_attribute(types.Array, "middle")
def _middle(a):
    return lambda a: a[len(a) // 2]


@register_jitable
def twice(x):
    return 2 * x


def test_overloads():
    assert hl.njit(lambda a: size_of(a + 1, extra=twice(size_of(3))))(np.ones((2, 2))) == 10
    assert hl.njit(lambda a: a.last() + a.middle)(np.arange(3)) == twice(1) + 1
    for value, message in [(1.0, "no overload of size_of takes"), (1j, "have no size")]:
        with pytest.raises(hl.CompileError, match=message):
            hl.njit(lambda x: size_of(x))(value)


def test_the_earliest_overload_that_compiles_is_taken():
    def first(x):
        raise NotImplementedError

    def offer(function):
        hl.extending.overload(first)(lambda x: function)

    for function in (lambda x: x[0]), (lambda x: x + 1), (lambda x: -1):
        offer(function)
    each = hl.njit(lambda a, n: (first(a), first(n), first(7), first(None)))
    assert each((3, 4), 5) == (3, 6, 8, -1)


def test_a_ctypes_function_can_be_called():
    hypot = ctypes.CDLL("libm.so.6").hypot
    hypot.argtypes, hypot.restype = [ctypes.c_double] * 2, ctypes.c_double
    assert hl.njit(lambda x: hypot(x, 4))(3.0) == 5


def test_a_function_that_cython_exports_can_be_called():
    special = pytest.importorskip("scipy.special")
    address = hl.extending.get_cython_function_address("scipy.special.cython_special", "j0")
    j0 = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(address)
    assert hl.njit(lambda x: j0(x))(1.5) == special.j0(1.5)


def test_a_cfunc_is_a_callback_for_scipy():
    scipy = pytest.importorskip("scipy")

    @hl.cfunc(hl.float64(hl.intc, types.CPointer(hl.float64)))
    def integrand(count, values):
        return hl.carray(values, count)[-1] * values[0]

    area, _ = scipy.integrate.quad(scipy.LowLevelCallable(integrand.ctypes), 0, 2, args=(3,))
    assert area == pytest.approx(6)


def test_a_cfunc_reports_its_exception_and_returns_zero(monkeypatch):
    share, seen = hl.cfunc("int32(int32, int32)")(lambda a, b: a // b), []
    monkeypatch.setattr("sys.unraisablehook", lambda report: seen.append(report.exc_type))
    assert (share.ctypes(-7, 2), share.ctypes(7, 0), seen) == (-4, 0, [ZeroDivisionError])
    assert hl.njit(lambda a: share(a, 2))(9) == share(9, 2) == 4


def test_carray_and_farray_view_a_void_pointer():
    @hl.cfunc(hl.void(types.voidptr))
    def mark(data):
        hl.carray(data, (2, 3), np.int16)[0, 1] = 1
        hl.farray(data, (2, 3), np.int16)[0, 1] = 2

    for function in mark.ctypes, mark:
        x = np.zeros(6, np.int16)
        function(x.ctypes.data_as(ctypes.c_void_p))
        assert x.tolist() == [0, 1, 2, 0, 0, 0]


def test_a_named_tuple_of_the_interpreter_keeps_its_names():
    read = hl.njit(lambda: (sys.float_info.epsilon, sys.version_info[:2]))
    assert read() == read.py_func()
