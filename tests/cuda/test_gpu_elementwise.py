"""Elementwise kernels and ufuncs on device arrays, against the same calls on the CPU."""

import numpy as np
import pytest

import hotloop as hl

RANDOM = np.random.default_rng(7)
AXPY = hl.ElementwiseKernel("T a, T x, T y", "T z", "z = a * x + y", "axpy")


def sample(shape, dtype):
    """Return small whole numbers, on which fusing a multiplication changes nothing."""
    values = RANDOM.integers(0, 12, shape).astype(dtype)
    return values + 1j * values[..., ::-1] if np.dtype(dtype).kind == "c" else values


def agree(cp, kernel, *arguments, view=lambda x: x, rtol=0, **keywords):
    """Check the results, and what is left in the arguments, after `view` of each array."""

    def run(move):
        arrays = [move(x) if isinstance(x, np.ndarray) else x for x in arguments]
        moved = [x for x in arrays if not np.isscalar(x)]
        results = kernel(*(x if np.isscalar(x) else view(x) for x in arrays), **keywords)
        return [*(results if isinstance(results, tuple) else [results]), *moved]

    for actual, expected in zip(run(cp.asarray), run(np.array), strict=True):
        assert type(actual) is cp.ndarray
        if rtol:
            np.testing.assert_allclose(actual.get(), expected, rtol, strict=True)
        else:
            np.testing.assert_array_equal(actual.get(), expected, strict=True)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f4", "f8", "c8", "c16"])
def test_each_dtype_at_lengths_around_a_pack(cp, dtype):
    for length in [0, 1, 3, 17, 1024, 5003]:
        agree(cp, AXPY, np.dtype(dtype).type(3), sample(length, dtype), sample(length, dtype))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[1:, :, 1:],
        lambda x: x[::-1, ::2, ::-3],
        lambda x: x.transpose(2, 0, 1),
        lambda x: x[:, 1:, 4:12],
        lambda x: x[2, 3, 1:],
        lambda x: x[2, 3, 4, ...],
    ],
)
def test_views(cp, view):
    agree(cp, AXPY, 2, *(sample((5, 7, 16), "f4") for _ in range(3)), view=view)


@pytest.mark.parametrize("other", [(24,), (9, 1), (1,), (3, 1, 24), ()])
def test_broadcasting(cp, other):
    agree(cp, AXPY, 2, sample((9, 24), "f4"), np.asarray(sample(other, "f4")))


def test_the_index_is_in_c_order_whatever_the_layout(cp):
    kernel = hl.ElementwiseKernel("T x", "T y", "y = x + i * 100 + _ind.size()")
    agree(cp, kernel, sample((6, 20), "i8"))
    agree(cp, kernel, sample((6, 20), "i8"), view=lambda x: x.transpose(1, 0))
    shape = hl.ElementwiseKernel("T x", "T y", "y = _ind.get()[0] + x", reduce_dims=False)
    agree(cp, shape, sample((6, 20), "i8"))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_integer_corners(cp, dtype):
    expressions = ["a / b", "a % b", "a << b", "a >> b", "a * b - a", "-a", "abs(a)", "~a ^ b"]
    expressions += ["__popcll(a)", "__clz(a) + __ffs(b)", "__brev(a)", "__mul64hi(a, b)", "(T)f"]
    kernel = hl.ElementwiseKernel(
        "T a, T b, float64 f",
        ", ".join(f"T y{n}" for n in range(len(expressions))),
        ";".join(f"y{n} = {text}" for n, text in enumerate(expressions)),
    )
    limits = np.iinfo(dtype)
    values = np.array([0, 1, 7, 31, 32, 64, limits.max, limits.min, limits.max - 1, 2], dtype)
    values[-1] = ~values[0]
    floats = np.array([np.nan, np.inf, -np.inf, -1.5, 0.9, 300.7, -3e9, 5e9, 1e19, -1e19])
    agree(cp, kernel, values[:, None], values, floats)


def test_every_float16_and_bfloat16(cp):
    kernel = hl.ElementwiseKernel("T x", "T y, T z", "y = x * 1.37f; z = (double)x / 3")
    halves = np.arange(1 << 16, dtype="u2").view("f2")
    agree(cp, kernel, halves)
    brains = np.arange(0x7F80, dtype="u2").view(pytest.importorskip("ml_dtypes").bfloat16)
    for actual, expected in zip(kernel(cp.asarray(brains)), kernel(brains), strict=True):
        np.testing.assert_array_equal(actual.get().view("u2"), expected.view("u2"))


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 3e-6), ("f8", 1e-14)])
def test_math(cp, dtype, rtol):
    calls = ["exp(x)", "log1p(x)", "sin(x)", "tanh(x)", "pow(x, 2.5f)", "atan2(x, 1 - x)", "erf(x)"]
    calls += ["rsqrt(x)", "fmod(x, 0.25f)", "ldexp(x, 3)", "round(x * 4)", "fmax(x, 0.5f)"]
    kernel = hl.ElementwiseKernel(
        "T x",
        ", ".join(f"T y{n}" for n in range(len(calls))),
        ";".join(f"y{n} = {text}" for n, text in enumerate(calls)),
    )
    agree(cp, kernel, RANDOM.uniform(0.01, 1, 999).astype(dtype), rtol=rtol)


@pytest.mark.parametrize(("dtype", "rtol"), [("f4", 1e-5), ("f8", 1e-13)])
def test_math_that_only_cuda_has(cp, hardware, dtype, rtol):
    names = ["erfinv", "erfcinv", "erfcx", "normcdf", "normcdfinv", "cyl_bessel_i0", "sinpi", "j1"]
    kernel = hl.ElementwiseKernel(
        "T x",
        ", ".join(f"T y{n}" for n in range(len(names))),
        ";".join(f"y{n} = {name}(x)" for n, name in enumerate(names)),
    )
    agree(cp, kernel, RANDOM.uniform(0.05, 0.45, 999).astype(dtype), rtol=rtol)


def test_loops_local_arrays_and_helpers(cp):
    kernel = hl.ElementwiseKernel(
        "int32 x",
        "int32 y",
        """int counts[4] = {0, 0, 0, 0};
        for (int n = x; n > 1; n = step(n)) {
            if (n == 5) continue;
            if (++counts[n % 4] > 20) break;
        }
        if (x == 3) return;
        y = counts[0] * 1000 + counts[x % 4];""",
        preamble="__device__ int step(int n) { return n % 2 ? 3 * n + 1 : n / 2; }",
    )
    agree(cp, kernel, np.arange(700, dtype="i4"), np.full(700, -1, "i4"))


def test_goto_and_lambdas(cp):
    operation = """int n = x, steps = 0;
        auto step = [&](int next) { n = next; steps++; };
        if (x % 3 == 0) goto odd;
        again:
        while (n > 1) {
            if (n % 2 == 0) { step(n / 2); continue; }
            if (steps > 40) goto done;
            odd: step(3 * n + 1);
        }
        if (steps < 9) { n = ++steps; goto again; }
        done: y = steps * 1000 + n;"""
    agree(cp, hl.ElementwiseKernel("int32 x", "int32 y", operation), np.arange(700, dtype="i4"))


def test_raw_arrays_and_core_dimensions(cp):
    reverse = hl.ElementwiseKernel("raw T x, raw T k", "T y", "y = x[x.size() - 1 - i] * k[0]")
    agree(cp, reverse, sample((8, 6), "f4"), 3, view=lambda x: x[::2, ::-1], size=24)
    dot = hl.ElementwiseKernel(
        "T(n) a, T(n) b",
        "T c",
        "T s = 0; for (int k = 0; k < a.size(); k++) s += a[k] * b[k]; c = s",
    )
    agree(cp, dot, sample((5, 3, 9), "f8"), sample((3, 9), "f8"))
    agree(cp, dot, sample((5, 3), "f8"), sample((5, 3), "f8"), axis=0)


@pytest.mark.parametrize("dtype", ["i4", "u8", "f2", "f4", "f8"])
def test_atomics(cp, dtype):
    count = hl.ElementwiseKernel("int64 x", "raw T bins", "atomicAdd(&bins[x], (T)1)")
    agree(cp, count, sample(5000, "i8"), np.zeros(12, dtype))


def test_overlap_gives_what_copies_would(cp):
    host = np.arange(10000.0).reshape(100, 100)
    x = cp.asarray(host)
    assert AXPY(1, x.transpose(1, 0), x, x) is x
    np.testing.assert_array_equal(x.get(), host + host.T)
    x = cp.asarray(host.ravel())
    AXPY(0, x[1:], x[-2::-1], out=x[1:])
    np.testing.assert_array_equal(x.get()[1:], host.ravel()[-2::-1])


def test_ufuncs_cast_and_mask(cp):
    add = hl.create_ufunc("add", ["ll->l", "ff->f", "dd->d"], "out0 = in0 + in1")
    agree(cp, add, sample(100, "i1"), sample(100, "f2"))
    agree(cp, add, sample(100, "f4"), 0.5)
    mask, out = sample(100, "?"), np.full(100, 0.1)
    x = sample(100, "f4")
    result = add(cp.asarray(x), np.array(2, "f4"), out=cp.asarray(out), where=cp.asarray(mask))
    np.testing.assert_array_equal(result.get(), np.where(mask, x + 2, out))


def test_a_failure_arrives_later_and_the_lowest_index_wins(cp):
    take = hl.ElementwiseKernel("raw T x, int64 at", "T y", "y = x[at]", "take")
    x, at = cp.asarray(np.arange(10.0)), cp.asarray(np.arange(100_000) // 100)
    take(x, at)
    del take
    with pytest.raises(IndexError, match=r"(?s)index 10 .*earlier GPU launch.*x\[at\]"):
        hl.synchronize()
    hl.synchronize()
    hl.ElementwiseKernel("raw T x", "T y", "y = x[i + 77]")(x, size=5).get()
    with pytest.raises(IndexError, match="index 77 "):
        AXPY(1, x, x)
    np.testing.assert_array_equal(AXPY(1, x, x).get(), np.arange(10.0) * 2)


def test_bad_calls_name_their_cause(cp):
    x = cp.asarray(np.ones(4, "f4"))
    with pytest.raises(TypeError, match="'y' is on the host, but 'x' is on a GPU"):
        AXPY(1, x, np.ones(4, "f4"))
    with pytest.raises(TypeError, match="'z' is on the host"):
        AXPY(1, x, x, np.ones((), "f4"))
    with pytest.raises(ValueError, match="could not be broadcast"):
        AXPY(1, x, x[:3])
    with pytest.raises(ValueError, match="overlaps itself"):
        AXPY(1, x, x, cp.broadcast_to(cp.asarray(np.ones(1, "f4")), (4,)))
    with pytest.raises(TypeError, match="'y' has the unsupported type str"):
        AXPY(1, x, "x")
    with pytest.raises(TypeError, match="stream must be"):
        AXPY(1, x, x, stream="fast")
    with pytest.raises(OverflowError, match="'a'"):
        AXPY(256, cp.asarray(np.ones(4, "i1")), 1)


def test_recursion_has_a_fixed_depth(cp):
    preamble = """
        __device__ void odd(int n, int *steps);
        __device__ void even(int n, int *steps) { if (n) { *steps += 1; odd(n - 1, steps); } }
        __device__ void odd(int n, int *steps) { if (n) { *steps += 100; even(n - 1, steps); } }
    """
    code = "int steps = 0; even(x, &steps); y = steps"
    kernel = hl.ElementwiseKernel("int32 x", "int32 y", code, preamble=preamble)
    x = np.arange(34, dtype="i4")
    np.testing.assert_array_equal(kernel(cp.asarray(x)).get(), (x + 1) // 2 + x // 2 * 100)
    kernel(cp.asarray(x + 100))
    with pytest.raises(RecursionError, match="limited to 32 levels"):
        hl.synchronize()


def test_more_elements_than_32_bits_count(cp, hardware):
    x = cp.ones((1 << 32) + 77, "u1")
    y = hl.ElementwiseKernel("T x", "T y", "y = x + (i >> 32) + i % 7")(x)
    assert y[:2].tolist() == [1, 2]
    assert y[-1] == 2 + (x.size - 1) % 7
    assert AXPY(2, x[:: -(1 << 20)], y[:: -(1 << 20)])[0] == y[-1] + 2
    total = hl.ReductionKernel("T x", "int64 y", "x", "a + b", "y = a", "0")
    assert total(x) == x.size


def test_new_outputs_start_as_zero(cp):
    x = np.arange(1.0, 7).reshape(2, 3)
    added = hl.ElementwiseKernel("T x", "T y", "y += x")
    np.testing.assert_array_equal(added(cp.asarray(x)).get(), x)
    middle = hl.ElementwiseKernel("T(n) x", "T(n) y", "y[1] = x[1]")
    np.testing.assert_array_equal(middle(cp.asarray(x)).get(), x * [0, 1, 0])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_nan_and_overflow_convert_to_integers_as_on_the_cpu(cp, dtype):
    outputs = "int16 a, int32 b, uint32 c, int64 d, uint64 e"
    kernel = hl.ElementwiseKernel("T x", outputs, "a = x; b = x; c = x; d = x; e = x", "truncate")
    agree(cp, kernel, np.array([np.nan, np.inf, -np.inf, 2.0**31, 2.0**63, -2.5], dtype))
