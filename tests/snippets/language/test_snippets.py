"""Snippets give what the same text gives when g++ builds it."""

import ctypes
import os
import random
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import hotloop as hl

INPUTS = "T x, T w, int32 n, raw T table, raw int32 grid"
OUTPUTS = "T y, raw T bins"
SHAPE = 7, 43
C_TYPES = {
    **{"f2": "float16", "f4": "float", "f8": "double"},
    **{"c8": "complex<float>", "c16": "complex<double>"},
    **{"i1": "int8_t", "u1": "uint8_t", "i2": "int16_t", "i4": "int", "u4": "unsigned"},
    **{"i8": "int64_t", "u8": "uint64_t"},
}
REALS, INTEGERS, COMPLEX = "f4 f8", "i1 u1 i2 i4 u4 i8 u8", "c8 c16"


class Case(NamedTuple):
    operation: str
    types: str = REALS
    preamble: str = ""
    loop_prep: str = ""
    #: Whether it calls math functions, whose last bits differ between libraries.
    is_close: bool = False


def random_jumps(seed):
    """A function with labels anywhere, and jumps to them from anywhere. It hashes its path."""
    choose, labels = random.Random(seed), []

    def statement(depth):
        kind, number = choose.randrange(8 if depth else 3), choose.randrange(2, 5)
        test = f"(h = h * 31 + {number}) % 5 < {number}"
        if kind < 3:
            labels.append(f"at{len(labels)}")
            jump = f"if (fuel-- > 0 && {test}) goto @;"
            here = labels[-1]
            return [f"{here}: h += {len(labels)};", f"{jump} {here}:;", f"{here}: {jump}"][kind]
        first, second = (block(depth - 1) for _ in range(2))
        goes_on, early = f"fuel-- > 0 && {test}", choose.choice(["break", "continue"])
        return [
            f"if ({test}) {first} else {second}",
            f"while ({goes_on}) {{ {first} if ({test}) {early}; {second} }}",
            f"for (h ^= 5; {goes_on}; h += 3) {{ {first} {second} }}",
            f"do {{ {first} if ({test}) {early}; {second} }} while ({goes_on});",
            f"switch (h % 4) {{ case 0: {first} case 2: h++; break; default: {second} }}",
        ][kind - 3]

    def block(depth):
        return "{ " + " ".join(statement(depth) for _ in range(choose.randint(1, 2))) + " }"

    body = re.sub("@", lambda _: choose.choice(labels), block(2) + block(1))
    return f"unsigned path{seed}(unsigned h) {{ int fuel = 30; {body} return h; }}\n"


SEEDS = range(int(os.environ.get("HOTLOOP_TEST_SEEDS", 2)))
CASES = {
    "random jumps": Case(
        "y = " + " ^ ".join(f"path{seed}(x * 8 + n)" for seed in SEEDS),
        "u4",
        "".join(map(random_jumps, SEEDS)),
    ),
    "goto": Case(
        """
        T shadowed = w, one = 1, *p = &one;
        int rounds = 0;
        {
            if (n == 7) goto late;
            y = shadowed;
            for (int j = 0; j < 4; j++)
                for (int k = 0; k < 4; k++)
                    if (j * k == n) goto late;
            return;
            T shadowed, row[3];
        late:
            shadowed = row[n % 3] = x;
            y += shadowed * row[n % 3];
        }
        again:
        T twice = *p * 2;
        p = &shadowed;
        if (++rounds < n) goto again;
        y += twice + rounds + gcd(12, n);
        """,
        "f4 i4",
        "int gcd(int a, int b) { top: if (!b) return a; int r = a % b; a = b; b = r; goto top; }",
    ),
    "lambdas": Case(
        """
        const int size = 3;
        T total = 0, row[size] = {x, w, 1};
        auto add = [&](T value, int times = 1) { while (times--) total += value; };
        auto counter = [at = n, row]() mutable { row[at % size] += 1; return row[at++ % size]; };
        auto frozen = [=] { return total + table[n]; };
        auto larger = [](const auto& a, auto b) -> decltype(a + b) { return a < b ? b : a; };
        add(counter());
        add(counter(), n);
        repeat(2, [&, w](int k) { [&] { T local[size] = {w}; row[k] += local[0]; }(); });
        [&out = y](T value) { out = value; }(larger(total, 2) + frozen() + row[1]);
        T (*plain)(T) = [](T a) { if (a < 0) goto flip; return a; flip: return T(-a); };
        y += plain(x) + adder(w)(x) + Scaled{n}.of(x) + halve(x);
        y += holder<decltype(frozen)>{frozen}.f();
        """,
        "f8 i4",
        """
        template <class F> void repeat(int count, F f) { for (int k = 0; k < count; k++) f(k); }
        template <class A> auto adder(A a) { return [a](A b) { return a + b; }; }
        template <class F> struct holder { F f; };
        constexpr auto halve = [](auto a) { return a / 2; };
        struct Scaled {
            int by;
            int twice() const { return 2 * by; }
            double of(double a) {
                auto copy = [*this] { return by; };
                [this] { by++; }();
                return [=] { return a * twice() + this->by; }() + copy();
            }
        };
        """,
    ),
    "conversions": Case(
        "y = (x + n) * w / 3 - (x > n ? 1u : -1) % 7 + (char)x + (w < -1) + sizeof(x + 1l)",
        INTEGERS,
    ),
    "bits": Case("y = (x << 2) ^ (w >> (n & 3)) | (~x & 0x55) + !w - x % (n + 1)", INTEGERS),
    "mixed precision": Case("float a = x * 0.1; y = a * 0.3f + w / 3 + (int)(x * 4) + n / 2"),
    "mixed min and max": Case("y = min(x, 0.5) + max(n, w) + max(0, x) + min(n, 3ll)"),
    "math": Case(
        "y = exp(x) + tanh(w) * log1p(fabs(x)) + pow(fabs(w), x / 4) + erf(x) + atan2(x, w)"
        " + rsqrt(w * w + 1) + normcdf(x) + cbrt(w) + hypot(x, w) + 30",
        is_close=True,
    ),
    "rounding": Case("y = floor(x) + 2 * ceil(w) + round(x * 2) + fmod(x, 0.75) + lrint(w)"),
    "results by pointer": Case(
        "T s, c, whole; int e, q; sincos(x, &s, &c); T rest = modf(w, &whole) + frexp(x, &e);"
        "rest += remquo(x, T(0.3), &q); y = 40 + s * c + rest + whole + e + q % 8 + ilogb(w)",
        is_close=True,
    ),
    "intrinsics": Case(
        "int b = __float_as_int(x); y = __popc(b) + __clz(n) + __ffs(b) + __float2int_rd(w)"
        " + __umulhi(b, 77) + __int_as_float(b ^ INT_MIN)"
    ),
    "constants": Case(
        "y = x * M_PI + (w < FLT_MAX) + std::numeric_limits<T>::epsilon() * (INT_MAX >> 9)"
    ),
    "raw": Case(
        "y = table[(i * 7 + n) % table.size()] + grid[i % grid.size()] + _ind.size()", "f4 i8"
    ),
    "loops": Case("""
        T total = 0;
        for (int k = 0; k < n; ++k) {
            if (k == 2) continue;
            int j = k;
            while (j < 9) { if (table[j] > x) break; total += table[j++]; }
            do total *= T(0.5); while (fabs(total) > 2);
            if (total < -1.5) { y = k; return; }
        }
        if (n == 1) continue;
        y = total;
    """),
    "switch": Case("""
        y = 0;
        for (int k = 0; k < 3; k++) switch (n + k) {
            case 0: y += x;
            case 1: case 4: y += w; break;
            default: y -= 1; continue;
            case 6: { T half = x / 2; y *= half; }
        }
    """),
    "atomics": Case(
        "atomicAdd(&bins[n], 2); if (x > 0) atomicMax(&bins[8 + n % 4], x); y = x", "f4 f8 i4 u8"
    ),
    "compare and swap": Case(
        "T* at = &bins[n]; T seen = *at, old;"
        "do { old = seen; seen = atomicCAS(at, old, T(old + x)); } while (seen != old);"
        "atomicXor(&bins[15], w)",
        "i4 u8",
    ),
    "indexers": Case(
        "ptrdiff_t at[] = {_ind.get()[0] % grid.shape()[0], n % grid.shape()[grid.ndim - 1]};"
        "y = grid[at] * 100 + _ind.get()[_ind.ndim - 1] + grid.strides()[1]"
    ),
    "small arrays": Case(
        "T a[2][3] = {{x, w}, {1, 2, 3}}; a[n & 1][n % 3] += 10;"
        "y = 0; for (auto& row : a) for (T item : row) y = y * 2 + item"
    ),
    "large arrays": Case("""
        T sorted[40] = {};
        for (int k = 0; k < 20 + n; k++) {
            int j = k;
            T item = table[k % 11] * x;
            for (; j > 0 && sorted[j - 1] > item; j--) sorted[j] = sorted[j - 1];
            sorted[j] = item;
        }
        y = sorted[n] - sorted[19] + sorted[39];
    """),
    "tables": Case(
        "y = horner(x, COEFFICIENTS) + SQUARES.of[n * 3]",
        preamble="""
        __constant__ const double COEFFICIENTS[] = {1.5, -0.25, 1e-3, 7};
        template <class A, int N> __device__ A horner(A x, const double (&c)[N]) {
            A sum = 0;
            for (int k = 0; k < N; k++) sum = sum * x + c[k];
            return sum;
        }
        struct Squares {
            int of[24];
            constexpr Squares() : of() { for (int k = 0; k < 24; k++) of[k] = k * k; }
        };
        constexpr Squares SQUARES;
        """,
    ),
    "macros": Case(
        "real NAME(t, 1) = CLAMP(x, -1, LIMIT); y = t1 + scale",
        preamble="""
        #define LIMIT 2
        #define NAME(a, b) a##b
        #if defined(LIMIT) && LIMIT > 1
        #define CLAMP(v, ...) clamp(v, __VA_ARGS__)
        #endif
        typedef T real;
        real clamp(real v, real low = 0, real high = 1) { return min(max(v, low), high); }
        """,
        loop_prep="const real scale = table[3] * 2",
    ),
    "overloads": Case(
        "y = kind(x) + kind(x + 1.0) * 10 + kind(n) * 100 + as<short>(w * 9) + power<3>(x)",
        "f4 f8 i2",
        preamble="""
        int kind(float) { return 1; }
        int kind(double) { return 2; }
        template <class A> int kind(A) { return sizeof(A) + 2; }
        template <class B, class A> B as(A a) { return static_cast<B>(a); }
        template <int N> T power(T a) { return a * power<N - 1>(a); }
        template <> T power<0>(T) { return 1; }
        """,
    ),
    "pointers": Case(
        """
        T a = x, b = w, pair[2] = {1, 2};
        order(a, b);
        T* chosen = n > 3 ? &a : n > 1 ? pair + (n & 1) : &b;
        *chosen += sum(&table[n], &table[0] + 9);
        const char* bytes = (const char*)&grid[0];
        y = a - b + pair[0] * pair[1] + *(const int*)(bytes + n % 4 * grid.strides()[1]);
        """,
        preamble="""
        void order(T& a, T& b) { if (a <= b) return; T t = a; a = b; b = t; }
        T sum(const T* p, const T* end) { T s = 0; while (p < end) s += *p++; return s; }
        """,
    ),
    "recursion": Case(
        "T a[3] = {x, w, 1}; spread(a, n); y = a[0] + a[1] + a[2] + gcd(i, n * 6)",
        preamble="""
        long gcd(long a, long b) { return b ? gcd(b, a % b) : a; }
        void spread(T* a, int k) { if (k) { a[k % 3] += a[(k + 1) % 3]; spread(a, k - 1); } }
        """,
    ),
    "structs": Case(
        "geometry::Vec<T> a(x, w), b = a * 2; b += a; if (n > 2) b = -b;"
        "Bits bits = {float(x)}; y = dot(a, b) + b[n & 1] + bits.bytes[n & 3] + Last",
        preamble="""
        namespace geometry {
        template <class A> struct Vec {
            A first, second;
            Vec(A first, A second) : first(first), second(second) {}
            Vec operator*(A k) const { return {first * k, second * k}; }
            Vec operator-() const { return *this * -1; }
            Vec& operator+=(const Vec& o) { first += o.first; second += o.second; return *this; }
            A& operator[](int k) { return k ? second : first; }
        };
        template <class A> A dot(Vec<A> a, Vec<A> b) { return a[0] * b[0] + a[1] * b[1]; }
        }
        union Bits { float value; unsigned char bytes[4]; };
        enum { First = 3, Last };
        """,
    ),
    "complex": Case(
        "T z = x * conj(w) + x / w; z *= abs(w); z.imag(z.imag() + norm(x));"
        "y = z + exp(x) + sqrt(w) + pow(w, 3) / T(8) + table[n]",
        COMPLEX,
        is_close=True,
    ),
    "float16": Case("T a = x * w; a += table[n]; a *= 0.3f; y = a / 3 + (n > 2 ? x : w)", "f2"),
    "auto": Case(
        "auto a = x + 1; decltype(a * 1.0f) b = a; using index_t = decltype(table)::index_t;"
        "index_t k = n; y = b / 4 + twice(table[k]) + sizeof(a) + sizeof(b)",
        "f4 f8 u1 i8",
        preamble="""
        template <class A> auto twice(A a) {
            if constexpr (std::is_integral<A>::value) return a << 1; else return a * 2;
        }
        """,
    ),
}
INSTANCES = [(name, dtype) for name, case in CASES.items() for dtype in case.types.split()]


def symbol(name, dtype):
    return f"{name.replace(' ', '_')}_{dtype}"


def translation(name, dtype):
    """The kernel as CuPy would lay it out. A lambda lets `return` end just one element."""
    case = CASES[name]
    return f"""
    namespace in_{symbol(name, dtype)} {{
    typedef {C_TYPES[dtype]} T;
    {case.preamble}
    extern "C"
    void {symbol(name, dtype)}(T* xs, T* ws, int* ns, char* t, char* g, T* ys, char* b) {{
        const CArray<T, 1> table{{t, {{11}}, {{sizeof(T)}}}}, bins{{b, {{16}}, {{sizeof(T)}}}};
        const CArray<int, 2> grid{{g, {{3, 4}}, {{4, 12}}}};
        {case.loop_prep};
        for (ptrdiff_t at = 0; at < {np.prod(SHAPE)}; at++) [&] {{
            CIndexer _ind{{{np.prod(SHAPE)}, {{at / {SHAPE[1]}, at % {SHAPE[1]}}}}};
            const T &x = xs[at], &w = ws[at]; const int& n = ns[at]; T& y = ys[at];
            ptrdiff_t i = at;
            do {{ {case.operation}; }} while (false);
        }}();
    }}
    }}
    """


@pytest.fixture(scope="module")
def oracle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("oracle")
    source, library = folder / "oracle.cc", folder / "oracle.so"
    source.write_text("".join(translation(*instance) for instance in INSTANCES))
    options = ["-std=c++17", "-w", "-fwrapv", "-ffp-contract=off", "-shared", "-fPIC"]
    shim = Path(__file__).with_name("snippet_shim.h")
    subprocess.run(["g++", *options, "-include", shim, source, "-o", library], check=True)
    return ctypes.CDLL(library)


def operands(dtype):
    random = np.random.default_rng(0)

    def values(shape):
        if dtype[0] in "iu":
            return random.integers(-100, 100, shape).astype(dtype)
        parts = random.uniform(-3, 3, (2, *shape))
        return (parts[0] + 1j * parts[1] if dtype[0] == "c" else parts[0]).astype(dtype)

    n, grid = random.integers(8, size=SHAPE, dtype="i4"), np.arange(12, dtype="i4").reshape(4, 3).T
    return values(SHAPE), values(SHAPE), n, values([11]), grid, values(SHAPE), np.zeros(16, dtype)


@pytest.mark.parametrize(("name", "dtype"), INSTANCES)
def test_agrees_with_gxx(name, dtype, oracle, tier):
    case, actual, expected = CASES[name], operands(dtype), operands(dtype)
    getattr(oracle, symbol(name, dtype))(*(ctypes.c_void_p(a.ctypes.data) for a in expected))
    texts = {"preamble": case.preamble, "loop_prep": case.loop_prep}
    tier(hl.ElementwiseKernel(INPUTS, OUTPUTS, case.operation, reduce_dims=False, **texts))(*actual)
    tolerance = 50 * np.finfo(dtype).eps if case.is_close else 0
    for got, wanted in zip(actual[-2:], expected[-2:], strict=True):
        if tolerance:
            np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, wanted)


@pytest.mark.parametrize(("kind", "prefix"), [("i", ""), ("u", "u")])
def test_packed_dot_products_agree_with_numpy(kind, prefix, tier):
    a, b, c = np.random.default_rng(0).integers(2**32, size=(3, 50), dtype="u4").view(f"{kind}4")
    left, right = (x.view(f"{kind}1").reshape(-1, 4).astype("i8") for x in (a, b))
    pairs = a.view(f"{kind}2").reshape(-1, 2)
    products = {
        "__dp4a": (left * right, "char4"),
        "__dp2a_lo": (pairs * right[:, :2], "short2"),
        "__dp2a_hi": (pairs * right[:, 2:], "short2"),
    }
    for name, (terms, vector) in products.items():
        vectors = f"bit_cast<{prefix}{vector}>(a), bit_cast<{prefix}char4>(b)"
        operation = f"y = {name}(a, b, c); z = {name}({vectors}, c)"
        kernel = tier(hl.ElementwiseKernel("T a, T b, T c", "T y, T z", operation))
        for result in kernel(a, b, c):
            np.testing.assert_array_equal(result, (terms.sum(axis=1) + c).astype(c.dtype))


def test_operands_are_declared_as_in_cupy():
    is_as = "y += std::is_same_v<decltype(x), const T&> + 2 * std::is_same_v<decltype(k), const T>"
    kernel = hl.ElementwiseKernel("T x, T k", "T y", f"decltype(y) alias = y; alias = 4; {is_as}")
    ufunc = hl.create_ufunc("copy", ["d->d"], "out0 = in0; decltype(out0) own = out0; own = 4")
    assert (kernel(np.ones(1), 1.0)[0], ufunc(np.ones(1))[0]) == (7, 1)


def test_a_reduction_over_a_struct(tier):
    argmax = hl.ReductionKernel(
        "T x",
        "int64 where",
        "Best<T>(x, _J)",
        "better(a, b)",
        "where = a.index",
        None,
        reduce_type="Best<T>",
        preamble="""
        template <class A> struct Best {
            A value; IndexT index;
            Best() : index(-1) {}
            Best(A value, IndexT index) : value(value), index(index) {}
        };
        template <class A> Best<A> better(const Best<A>& a, const Best<A>& b) {
            if (a.index < 0 || b.index < 0) return a.index < 0 ? b : a;
            if (a.value == b.value) return a.index < b.index ? a : b;
            return a.value > b.value ? a : b;
        }
        """,
    )
    x = np.random.default_rng(0).integers(50, size=(37, 301)).astype("f2")
    for axis in 0, 1, None:
        np.testing.assert_array_equal(tier(argmax)(x, axis=axis), x.argmax(axis))


@pytest.mark.parametrize(
    ("operation", "message", "line"),
    [
        ("y = 0;\ny = table[n + 4]", "index 11 is out of bounds for `table` with size 11", 2),
        ("bins[-n] = 1", "is out of bounds for `bins` with size 16", 1),
        ("atomicAdd(&bins[n * 3], x)", "is out of bounds for `bins`", 1),
        ("int at[] = {1, n};\n\ny = grid[at]", "for axis 1 of `grid` with size 4", 3),
        ("T a[7] = {};\ny = a[n]", "index 7 is out of bounds for `a` with size 7", 2),
        ("T a[70];\na[n * 10] = x", "index 70 is out of bounds for `a` with size 70", 2),
        ("const T* p = &table[4];\ny = p[n]", "index 11 is out of bounds for `table`", 2),
        ("T a[7], *p = a;\np[n] = x", "index 7 is out of bounds for `a`", 2),
        ("const T* p = n < 7 ? &table[0] : nullptr; y = *p", "null", 1),
        ("T* p; { if (n >= 0) { T a = x; p = &a; } } y = *p", "not inside a live", 1),
        ("y = *(T*)(0x7f0000000000 + n)", "not inside a live", 1),
    ],
)
def test_a_bad_index_raises_with_its_line(operation, message, line, tier):
    kernel = tier(hl.ElementwiseKernel(INPUTS, OUTPUTS, operation, "k"))
    with pytest.raises(IndexError, match=re.escape(message)) as raised:
        kernel(*operands("f4"))
    shown = "\n".join([str(raised.value), *getattr(raised.value, "__notes__", [])])
    assert re.search(rf"k: operation(, line |:){line}\b", shown)


def test_an_index_in_a_branch_not_taken_is_not_checked(tier):
    kernel = hl.ElementwiseKernel("int64 k, raw T v", "T y", "y = k < v.size() ? v[k] : -1")
    result = tier(kernel)(np.arange(40) ** 9, np.array([5.0, 6.0]))
    np.testing.assert_array_equal(result, [5, 6] + [-1] * 38)


@pytest.mark.parametrize(
    ("operation", "error"),
    [("assert(n < 7)", AssertionError), ("y = endless(n)", RecursionError)],
)
def test_other_failures_arrive(operation, error, tier):
    preamble = "int endless(int k) { int a[50] = {k}; return endless(k + 1) - a[k % 50]; }"
    with pytest.raises(error):
        tier(hl.ElementwiseKernel(INPUTS, OUTPUTS, operation, preamble=preamble))(*operands("f4"))


@pytest.mark.parametrize(
    ("operation", "named"),
    [
        ("y = sqr(x)", "did you mean `sqrt`?"),
        ("y = x +* ;", "expected an expression"),
        ("x = 1", "`x` is an input"),
        ("y = table * 2", "index it"),
        ("y = threadIdx.x", "thread index"),
        ("__shared__ T tile[8]", "shared memory"),
        ("y = tex1Dfetch<float>(n, 0)", "texture"),
        ('printf("%d", n)', "printing"),
        ('asm("nop")', "inline assembly"),
        ("goto done", "there is no label `done`"),
        ("a: a: y = 1", "there is already a label `a`"),
        ("goto a; T k = x; a: y = 1", "jumps over the initialisation of `k`"),
        ("goto a; for (int k = 0; k < n; ++k) a: y = 1", "jumps over the initialisation of `k`"),
        ("a: auto f = [] { goto a; }", "there is no label `a`"),
        ("y = [] { return x; }()", "the lambda does not capture `x`"),
        ("T k = x; [=] { k = 1; }()", "const"),
        ("#include <curand_kernel.h>", "curand_kernel.h"),
        ("(" * 5000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_what_cannot_compile_is_named(operation, named):
    with pytest.raises(hl.CompileError, match=re.escape(named)) as raised:
        hl.ElementwiseKernel(INPUTS, OUTPUTS, operation, "k")(*operands("f4"))
    assert "^" in str(raised.value)
    assert len(str(raised.value).splitlines()) <= 10


@pytest.mark.parametrize("source", ["f4", "f8"])
def test_a_float_converts_to_an_integer_by_the_rule_of_ptx(tier, source):
    outputs = "int32 a, uint32 b, int64 c, uint64 d"
    kernel = hl.ElementwiseKernel("T x", outputs, "a = x; b = x; c = x; d = x")
    values = np.array([np.nan, 1e30, -1e30, 2.0**31, 2.0**63, -2.5, 2**31 - 128] * 5, source)
    for result in tier(kernel)(values):
        limits = np.iinfo(result.dtype)
        top_bit = limits.min or limits.max // 2 + 1
        for_nan = 0 if source == "f4" and limits.bits == 32 else top_bit
        expected = [
            for_nan if np.isnan(x) else min(max(int(x), limits.min), limits.max) for x in values
        ]
        assert result.tolist() == expected


@pytest.mark.parametrize(
    ("parameter", "message"),
    [("State* state", "unknown name `State`"), ("std::State state", "cannot be called with")],
)
def test_an_unknown_name_in_a_declaration_is_blamed_before_the_call(parameter, message):
    preamble = f"double f({parameter}) {{ return 1; }}"
    with pytest.raises(hl.CompileError, match=f"^[^\\n]*{message}"):
        hl.ElementwiseKernel("float64 x", "float64 y", "y = f(x)", preamble=preamble)(np.ones(2))
