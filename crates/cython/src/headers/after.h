/* What probes and wrappers are written with. */

/* These mean that the header contradicts a declaration, or that a wrapper cannot stand for it. */
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#pragma GCC diagnostic error "-Wint-conversion"
#ifdef __clang__
#pragma GCC diagnostic error "-Wreturn-stack-address"
#pragma GCC diagnostic ignored "-Wincompatible-function-pointer-types"
#else
#pragma GCC diagnostic error "-Wreturn-local-addr"
#endif
#pragma GCC diagnostic ignored "-Wattributes"
#pragma GCC diagnostic ignored "-Wincompatible-pointer-types"

/* `always_inline` makes an error of `setjmp`, which would return into a frame that has gone. */
#define HOTLOOP_EXPORT __attribute__((visibility("default")))
#define HOTLOOP_WRAPPER HOTLOOP_EXPORT __attribute__((always_inline))

/* The type of an expression as an operand, so that an array or a function gives a pointer. */
#define HOTLOOP_TYPE_OF(...) __typeof__(((void)0, (__VA_ARGS__)))
#define HOTLOOP_SAMPLE(T) \
    __builtin_choose_expr(__builtin_types_compatible_p(T, void), (char)0, *(T *)0)
#define HOTLOOP_DECAYED(T) HOTLOOP_TYPE_OF(*(T *)0)

/* The expression if it is an integer or a real number, and otherwise zero. */
#define HOTLOOP_IS_INTEGER(e) (__builtin_classify_type(e) >= 1 && __builtin_classify_type(e) <= 4)
#define HOTLOOP_INTEGER(e) __builtin_choose_expr(HOTLOOP_IS_INTEGER(e), (e), 0)
#define HOTLOOP_REAL(e) __builtin_choose_expr(__builtin_classify_type(e) == 8, (e), 0)

/* The bits of a pattern that an integer type changes. The lowest bit that it changes in a pattern
   or in its complement is its width. */
#define HOTLOOP_LOST(T, pattern) \
    ((unsigned long long)(__typeof__(HOTLOOP_INTEGER(HOTLOOP_SAMPLE(T))))pattern ^ pattern)

/* The words of a record that describe a type. `Fact::read` takes them apart. */
#define HOTLOOP_DESCRIBE(T) \
    __builtin_classify_type(HOTLOOP_SAMPLE(T)), \
    sizeof(HOTLOOP_SAMPLE(T)), \
    __alignof__(__typeof__(HOTLOOP_SAMPLE(T))), \
    ((__typeof__(HOTLOOP_INTEGER(HOTLOOP_SAMPLE(T))))-1 < 0) \
        | (HOTLOOP_LOST(T, 0x5555555555555555ULL) | HOTLOOP_LOST(T, 0xAAAAAAAAAAAAAAAAULL)) \
            >> 32 << 32 \
        | __builtin_types_compatible_p(T, _Bool) << 1 \
        | __builtin_types_compatible_p(T, void) << 2 \
        | !__builtin_types_compatible_p(__typeof__(HOTLOOP_SAMPLE(T)), \
                                        HOTLOOP_TYPE_OF(HOTLOOP_SAMPLE(T))) << 3
