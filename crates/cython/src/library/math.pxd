# <math.h>

cdef const double M_E = 2.718281828459045
cdef const double e = M_E
cdef const double M_LOG2E = 1.4426950408889634
cdef const double M_LOG10E = 0.4342944819032518
cdef const double M_LN2 = 0.6931471805599453
cdef const double M_LN10 = 2.302585092994046
cdef const double M_PI = 3.141592653589793
cdef const double pi = M_PI
cdef const double M_PI_2 = M_PI / 2
cdef const double M_PI_4 = M_PI / 4
cdef const double M_1_PI = 0.3183098861837907
cdef const double M_2_PI = 2 * M_1_PI
cdef const double M_2_SQRTPI = 1.1283791670955126
cdef const double M_SQRT2 = 1.4142135623730951
cdef const double M_SQRT1_2 = M_SQRT2 / 2
cdef const double HUGE_VAL = float("inf")
cdef const float HUGE_VALF = HUGE_VAL
cdef const long double HUGE_VALL = HUGE_VAL
cdef const float INFINITY = HUGE_VAL
cdef const float NAN = float("nan")

cdef enum:
    FP_NAN, FP_INFINITE, FP_ZERO, FP_SUBNORMAL, FP_NORMAL

cdef extern from "<math.h>" nogil:
    double acos(double x)
    double acosh(double x)
    double asin(double x)
    double asinh(double x)
    double atan(double x)
    double atanh(double x)
    double cbrt(double x)
    double ceil(double x)
    double cos(double x)
    double cosh(double x)
    double erf(double x)
    double erfc(double x)
    double exp(double x)
    double exp2(double x)
    double expm1(double x)
    double fabs(double x)
    double floor(double x)
    double lgamma(double x)
    double log(double x)
    double log10(double x)
    double log1p(double x)
    double log2(double x)
    double logb(double x)
    double nearbyint(double x)
    double rint(double x)
    double round(double x)
    double sin(double x)
    double sinh(double x)
    double sqrt(double x)
    double tan(double x)
    double tanh(double x)
    double tgamma(double x)
    double trunc(double x)
    double j0(double x)
    double j1(double x)
    double y0(double x)
    double y1(double x)
    double atan2(double x, double y)
    double copysign(double x, double y)
    double fdim(double x, double y)
    double fmax(double x, double y)
    double fmin(double x, double y)
    double fmod(double x, double y)
    double hypot(double x, double y)
    double nextafter(double x, double y)
    double pow(double x, double y)
    double remainder(double x, double y)
    double fma(double x, double y, double z)
    double frexp(double x, int *exponent)
    double ldexp(double x, int exponent)
    double scalbn(double x, int exponent)
    double modf(double x, double *whole)
    double remquo(double x, double y, int *quotient)
    double nan(const char *tag)
    int ilogb(double x)
    long lrint(double x)
    long lround(double x)
    long long llrint(double x)
    long long llround(double x)

    float acosf(float x)
    float acoshf(float x)
    float asinf(float x)
    float asinhf(float x)
    float atanf(float x)
    float atanhf(float x)
    float cbrtf(float x)
    float ceilf(float x)
    float cosf(float x)
    float coshf(float x)
    float erff(float x)
    float erfcf(float x)
    float expf(float x)
    float exp2f(float x)
    float expm1f(float x)
    float fabsf(float x)
    float floorf(float x)
    float lgammaf(float x)
    float logf(float x)
    float log10f(float x)
    float log1pf(float x)
    float log2f(float x)
    float logbf(float x)
    float nearbyintf(float x)
    float rintf(float x)
    float roundf(float x)
    float sinf(float x)
    float sinhf(float x)
    float sqrtf(float x)
    float tanf(float x)
    float tanhf(float x)
    float tgammaf(float x)
    float truncf(float x)
    float j0f(float x)
    float j1f(float x)
    float y0f(float x)
    float y1f(float x)
    float atan2f(float x, float y)
    float copysignf(float x, float y)
    float fdimf(float x, float y)
    float fmaxf(float x, float y)
    float fminf(float x, float y)
    float fmodf(float x, float y)
    float hypotf(float x, float y)
    float nextafterf(float x, float y)
    float powf(float x, float y)
    float remainderf(float x, float y)
    float fmaf(float x, float y, float z)
    float frexpf(float x, int *exponent)
    float ldexpf(float x, int exponent)
    float scalbnf(float x, int exponent)
    float modff(float x, float *whole)
    float remquof(float x, float y, int *quotient)
    float nanf(const char *tag)
    int ilogbf(float x)
    long lrintf(float x)
    long lroundf(float x)
    long long llrintf(float x)
    long long llroundf(float x)

    long double acosl(long double x)
    long double acoshl(long double x)
    long double asinl(long double x)
    long double asinhl(long double x)
    long double atanl(long double x)
    long double atanhl(long double x)
    long double cbrtl(long double x)
    long double ceill(long double x)
    long double cosl(long double x)
    long double coshl(long double x)
    long double erfl(long double x)
    long double erfcl(long double x)
    long double expl(long double x)
    long double exp2l(long double x)
    long double expm1l(long double x)
    long double fabsl(long double x)
    long double floorl(long double x)
    long double lgammal(long double x)
    long double logl(long double x)
    long double log10l(long double x)
    long double log1pl(long double x)
    long double log2l(long double x)
    long double logbl(long double x)
    long double nearbyintl(long double x)
    long double rintl(long double x)
    long double roundl(long double x)
    long double sinl(long double x)
    long double sinhl(long double x)
    long double sqrtl(long double x)
    long double tanl(long double x)
    long double tanhl(long double x)
    long double tgammal(long double x)
    long double truncl(long double x)
    long double atan2l(long double x, long double y)
    long double copysignl(long double x, long double y)
    long double fdiml(long double x, long double y)
    long double fmaxl(long double x, long double y)
    long double fminl(long double x, long double y)
    long double fmodl(long double x, long double y)
    long double hypotl(long double x, long double y)
    long double nextafterl(long double x, long double y)
    long double powl(long double x, long double y)
    long double remainderl(long double x, long double y)
    long double fmal(long double x, long double y, long double z)
    long double frexpl(long double x, int *exponent)
    long double ldexpl(long double x, int exponent)
    long double scalbnl(long double x, int exponent)
    long double modfl(long double x, long double *whole)
    long double remquol(long double x, long double y, int *quotient)
    long double nanl(const char *tag)
    int ilogbl(long double x)
    long lrintl(long double x)
    long lroundl(long double x)
    long long llrintl(long double x)
    long long llroundl(long double x)

    int _classify "__fpclassify"(double x)
    int _classify_float "__fpclassifyf"(float x)
    int _classify_long "__fpclassifyl"(long double x)

# A `float` that is subnormal would be a normal `double`.
ctypedef fused _Real:
    long double
    float
    double

# A finite `long double` may be too large for a `double`.
ctypedef fused _Wide:
    long double
    double

cdef inline int fpclassify(_Real x) noexcept nogil:
    if _Real is float:
        return _classify_float(x)
    elif _Real is double:
        return _classify(x)
    else:
        return _classify_long(x)

cdef inline bint isnan(double x) noexcept nogil:
    return x != x

cdef inline int isinf(_Wide x) noexcept nogil:
    return <int>(x == HUGE_VAL) - <int>(x == -HUGE_VAL)

cdef inline bint isfinite(_Wide x) noexcept nogil:
    return abs(x) < HUGE_VAL

cdef inline bint isnormal(_Real x) noexcept nogil:
    if _Real is float:
        return 1.1754943508222875e-38 <= fabs(x) < HUGE_VAL
    elif _Real is double:
        return 2.2250738585072014e-308 <= fabs(x) < HUGE_VAL
    else:
        return _classify_long(x) == FP_NORMAL

cdef inline bint signbit(double x) noexcept nogil:
    return copysign(1.0, x) < 0
