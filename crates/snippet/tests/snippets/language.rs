//! Expressions, statements, the preprocessor and the built-in functions.

use hotloop_snippet::{MapSnippet, MapText};

use crate::harness::{check, run, text};

#[test]
fn literals_and_conversions() {
    check(
        "",
        &[
            ("", -1.0),
            ("y = 0x1F + 017 + 0b11 + 1'000", 1049.0),
            ("y = .5e1f + 0x1.8p1 + 1.L + 'a' + '\\n' + '\\x41'", 181.0),
            (
                "y = sizeof(1) + sizeof(1l) * 10 + sizeof(2147483648) * 100 + sizeof(0x80000000) * 1000",
                4884.0,
            ),
            ("y = 0.1f", f64::from(0.1f32)),
            ("y = -1 < 1u", 0.0),
            ("y = -1l < 1u", 1.0),
            ("y = (unsigned char)200 + (unsigned char)100", 300.0),
            ("y = n / 2 + n % 2 * 10 + -n / 2 * 100", -89.0),
            ("y = INT_MAX + n", -2147483646.0),
            ("y = n / (n - 3) + INT_MIN / (2 - n)", -2147483648.0),
            ("y = (1 << n) + (-16 >> n) + (1ll << 40)", 1099511627782.0),
            ("y = (n & 6) + (n | 4) + (n ^ 1) + ~n + !n", 7.0),
            ("y = (int)x + int(-x) + static_cast<short>(70000)", 4464.0),
            ("y = (unsigned char)(x * 120) + (long)(int)(x * 1e30)", 2147483691.0),
            ("bool b = x; b += 4; y = b + true", 2.0),
            ("y = sizeof(x > 0 ? 1 : 2.f) + sizeof(n ? 'a' : 'b')", 5.0),
            ("float16 h = 2049; y = h + sizeof(h) + sizeof(h + h)", 2054.0),
            ("half h = x; h *= h; bfloat16 b = 257; y = h + b + max(h, h).isnan()", 262.25),
            ("auto a = n; decltype(+x) b = a; b /= 2; y = b + sizeof a", 5.5),
            ("int a = n, b = a++, c = --a; a <<= 2; a %= 7; y = (b, a + b * c)", 14.0),
            ("unsigned long long int a; long double b{}; y = a + b", 0.0),
            (
                "y = T(i) + _ind.size() + _ind.get()[0] * 100 + _ind.get()[_ind.ndim - 1] * 1000",
                2122.0,
            ),
            ("y = n > 2 and not (x < 1 or x > 3)", 1.0),
        ],
    );
}

#[test]
fn control_flow() {
    check(
        "",
        &[
            ("if (x > 3) y = 1; else if (x > 2) y = 2; else y = 3", 2.0),
            (
                "y = 0; for (int k = 0; k < 9; k++) { if (k == n) continue; if (k > 5) break; y += k; }",
                12.0,
            ),
            ("int k = 0; while (k < n) ++k; do k *= 2; while (k < 20); y = k", 24.0),
            ("int k = 0; do { if (++k < n) continue; y = k; } while (k < n)", 3.0),
            ("do { y = 1; if (n) break; y = 2; } while (0);", 1.0),
            ("y = 1; if (n) continue; y = 2", 1.0),
            ("for (;;) for (;;) { y = 4; return; }", 4.0),
            ("int k = 0; (n > 5 && ++k) || (n > 1 || ++k); y = k", 0.0),
            (
                "y = 0; switch (n) { case 1: y += 1; case 3: y += 3; default: y += 10; break; case 4: y += 4; }",
                13.0,
            ),
            ("y = 0; switch (n) { case 0: int t; break; case 2: case 3: t = 5; y = t; }", 5.0),
            (
                "y = 0; for (int k = 0; k < 4; k++) { switch (k) { case 1: continue; case 2: break; } y += k; }",
                5.0,
            ),
            ("switch (n) { case 7: y = 1; }", -1.0),
            ("if (int k = n - 1) y = k;", 2.0),
            ("if (int k = n; k > 5) y = 0; else y = k;", 3.0),
            ("int k = n; y = 0; while (int left = k--) y += left;", 6.0),
            ("int a[] = {1, 2, n}; for (auto& e : a) e *= 2; y = 0; for (int e : a) y += e;", 12.0),
            ("int k = n, a[] = {k, ++k, ++k}; y = a[0] * 100 + a[1] * 10 + a[2]", 345.0),
            ("y = 0; for (int e : {1, n}) y += e;", 4.0),
            ("int a = 1, b = 2; (n > 0 ? a : b) = 5; y = a * b", 10.0),
            ("int n = 9; { double x = 1; y = x + n; }", 10.0),
        ],
    );
}

#[test]
fn preprocessor() {
    let preamble = r#"
        #include <cupy/complex.cuh>
        #pragma once
        #define SQUARE(a) ((a) * (a))
        #define JOIN(a, b) a ## b
        #define SUM(first, ...) add(first, ## __VA_ARGS__)
        #define TEXT(a) #a
        #define n (n + 1)
        #define APPLY(f) f(2)
        #define LONG 1 + \
                     2 // a comment
        #if defined(SQUARE) && !defined MISSING && __CUDA_ARCH__ >= 600 && (1 << 4) == 0x10
        #  define PICK 1
        #elif 1 / 0
        #  error unreachable
        #endif
        #ifndef M_PI
        don't read this
        #elif MISSING
        #else
        #  undef LONG
        #  define LONG 5
        #endif
        __device__ __forceinline__ int add(int a, int b = 10, int c = 0) { return a + b + c; }
    "#;
    check(
        preamble,
        &[
            ("y = SQUARE(SQUARE(1 + 1))", 16.0),
            ("int JOIN(a, 1) = JOIN(1, 2); y = a1 + JOIN(, 3)", 15.0),
            ("y = SUM(1) + SUM(1, 2, 3)", 17.0),
            ("y = sizeof(TEXT(a  +  \"b\"))", 8.0),
            ("y = SQUARE(n)", 16.0),
            ("int SQUARE = 3; y = APPLY(SQUARE) + SQUARE", 7.0),
            ("_Pragma(\"unroll\") for (;;) { y = PICK /* here */ + LONG; break; }", 6.0),
        ],
    );
}

#[test]
fn options_and_the_other_texts() {
    let options = ["-DA=4".into(), "-DB".into(), "--use_fast_math".into()];
    let parts = MapText {
        loop_prep: "int k = A",
        after_loop: "y += k + B",
        options: &options,
        ..text("", "")
    };
    assert_eq!(run(MapText { operation: "y = k++; continue; y = 0", ..parts }), Ok(10.0));
    assert_eq!(run(MapText { operation: "y = k; return", ..parts }), Ok(4.0));
}

#[test]
fn the_shape_is_asked_for_only_when_it_may_be_used() {
    let needs = |operation| MapSnippet::new("k", text("", operation)).needs_shape();
    assert!(!needs("y = w_ind[0] + _ind.size() + _index"));
    assert!(needs("y = _ind.get()[0]") && needs("f(_ind)") && needs("_raw_y.shape()[0]"));
}

#[test]
fn real_functions() {
    check(
        "",
        &[
            ("y = sizeof(exp(1.f)) + sizeof(exp(1)) * 10 + sizeof(__expf(x)) * 100", 484.0),
            (
                "y = sizeof(pow(1.f, 2)) + sizeof(pow(1.f, 2.)) * 10 + sizeof(max(1.f, 2)) * 100",
                484.0,
            ),
            ("y = max(x, n) + min(n, 7ll) + abs(-n) + fabsf(-x) + std::max<int>(x, 1)", 13.5),
            ("y = max(x, NAN) + isnan(std::max(CUDART_NAN, x))", 3.5),
            ("y = floor(x) + ceil(x) + round(x) + rint(x) + lround(-x) + std::sqrt(n * 3)", 10.0),
            ("y = fmod(x, 2) + ldexp(x, n) + fma(x, 2, 1) + copysign(1, -x)", 25.5),
            ("y = isinf(1 / (x - x)) + isfinite(x) + signbit(-0.0) + isnormal(x)", 4.0),
            ("double a, b; sincos(x - x, &a, &b); y = a + b + modf(x, &a) + a", 3.5),
            ("y = __float_as_int(1.f) + __longlong_as_double(0x4000000000000000ll)", 1065353218.0),
            (
                "y = __float2int_rd(-x) + __double2ll_rn(x) * 10 + __half2float(__float2half(x))",
                19.5,
            ),
            ("y = __popc(n) + __clz(n) + __ffs(8) + __clzll(0) + __umulhi(1u << 31, 4)", 102.0),
            ("y = __byte_perm(0x44332211, 0, 0x0123) == 0x11223344", 1.0),
            ("y = _floor_divide(-n, 2) + _floor_divide(x, 2.) + __saturatef(x)", 0.0),
            (
                "y = std::numeric_limits<short>::min() + std::numeric_limits<float16>::max()",
                32736.0,
            ),
            (
                "y = std::numeric_limits<T>::epsilon() == DBL_EPSILON && CUDART_PI_F == float(M_PI)",
                1.0,
            ),
            ("y = nextafter(half(1), half(2))", 1.0009765625),
            ("float4 p = make_float4(1, 2, x, 4); int2 q = {n, 1}; y = p.z + q.x", 5.5),
            ("const double M_E = 3; y = M_E", 3.0),
        ],
    );
}

#[test]
fn complex_numbers() {
    check(
        "typedef complex<double> C;",
        &[
            ("C z(x, 1); z *= z; z += 1; y = z.real() * 100 + imag(z)", 630.0),
            ("y = (C(1, 2) / C(3, 4) * 25).real()", 11.0),
            ("y = (C(0x1p1000, 0x1p1000) / C(0x1p1000, 0x1p1000)).real()", 1.0),
            ("y = pow(C(-1, 0), 2) == 1", 1.0),
            ("y = sqrt(C(-4, 0.)).imag() * 10 + sqrt(C(-4, -0.)).imag()", 18.0),
            (
                "y = abs(thrust::complex<float>(n, 4)) + norm(conj(C(1, 1))) + thrust::polar(x, 0.).real()",
                9.5,
            ),
            (
                "complex<float> f = C(x, 1); C z = n > 0 ? f : 0; z.imag(4); y = (2 - z).imag()",
                -4.0,
            ),
            ("y = isnan((C(x, 1) / C(NAN, 0)).real()) + isinf((C(x, 1) / C(0, 0)).imag())", 2.0),
            ("y = (complex<int>(10, 5) / complex<int>(1, 2)).imag()", -3.0),
            ("y = sizeof(complex<float>() * 2) + sizeof(complex<float>() * C())", 24.0),
            (
                "y = (C(1, 2) < C(1, 3)) + max(C(1, 2), C(0, 5)).imag() + !C(0) + isnan(C(0, NAN))",
                5.0,
            ),
            (
                "y = (exp(C(0)) + log(C(1)) + cos(C(0)) + tanh(C(0)) + asin(C(0)) + atan(C(0))).real()",
                2.0,
            ),
            ("C z(1, 2); y = reinterpret_cast<double*>(&z)[n - 2] + real(x)", 4.5),
        ],
    );
}

/// The values are those that the PTX manual gives for `cvt`.
#[test]
fn nan_converts_to_an_integer_as_on_a_gpu() {
    let cases = [
        ("y = int(float(x * NAN))", 0.),
        ("y = unsigned(float(x * NAN))", 0.),
        ("y = int(half(x * NAN))", 0.),
        ("y = short(x * NAN)", 0.),
        ("y = int(x * NAN)", -2f64.powi(31)),
        ("y = unsigned(x * NAN)", 2f64.powi(31)),
        ("y = __double2int_rn(x * NAN)", -2f64.powi(31)),
        ("y = __float2ll_rn(x * NAN)", -2f64.powi(63)),
        ("y = __half2ull_rz(x * NAN)", 2f64.powi(63)),
        ("y = llround(x * NAN)", -2f64.powi(63)),
        ("constexpr int k = double(NAN); y = k", -2f64.powi(31)),
        ("y = int(x + 2147483644)", 2147483646.),
        ("y = int(x * 1e10)", 2147483647.),
        ("y = int(x * -1e10)", -2f64.powi(31)),
        ("y = long(float(x * 1e30)) == LONG_MAX", 1.),
    ];
    check("", &cases);
}
