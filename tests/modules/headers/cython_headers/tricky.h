/* A header that differs from its declarations in uses.pyx in all the ways that Cython allows. */
#include <complex.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>

typedef unsigned long long wide_t;
typedef signed char narrow_t;
typedef double real_t;
typedef bool flag_t;
typedef short *shorts_t;
typedef struct { long words[3]; } seed_struct;
typedef seed_struct seed_t[1];
typedef struct hidden *handle_t;

typedef enum { RED = 3, GREEN = -7, BLUE = 1 << 20 } colour;
enum access { READ = 1, WRITE = 2 };
enum { SIDES = 3, LEGS = 4 };
#define HIGH_BIT 0x80000000u
#define HUGE (1LL << 40)
#define THIRD (1.0 / 3)
#define GREETING "hello"
#define FIVE 5

static long counter = 1L << 33;
static double table[5] = {1, 2, 3, 4, 5};
static int ticks;
#define NEXT_TICK (++ticks)

typedef struct { char tag; double x, y; int undeclared; } point;
static point origin = {'o', 1, 2, 9};
#define UNIT ((point){'u', 1, 1, 0})

struct record {
    char padding[3];
    long long count;
    bool is_ready;
    float weight;
    char name[8];
    short *samples;
    unsigned low : 3;
    int high : 5;
    int class;
    union {
        struct { int first, second; } pair;
        double whole;
    } data;
    struct record *next;
    int rest[];
};

typedef struct { float x, y, z; } floats;
typedef struct { int count; double mean; } mixed;
typedef struct { char bytes[3]; } odd;

#define TWICE(x) ((x) + (x))
#define X_OF(p) ((p)->x)
#define IS_SET(p) (p)
static inline long long square(long long x) { return x * x; }
static inline double halve(double x) { return x / 2; }
static inline void sow(seed_t seed, long start) { for (int i = 0; i < 3; i++) seed->words[i] = start + i; }
static inline long reap(const seed_t seed) { return seed->words[0] + seed->words[2]; }
static inline handle_t open_handle(void) { return (handle_t)0x123456789a; }
static inline long number_of(handle_t handle) { return (long)handle; }
static inline int undeclared_of(point p) { return p.undeclared; }
static inline point moved(point p, double by) { p.x += by; p.undeclared++; return p; }
static inline double complex rotate(float complex z) { return z * I; }
static inline int fail_if(int condition) {
    if (condition) PyErr_SetString(PyExc_KeyError, "asked for");
    return -condition;
}
static double total(int count, ...) {
    va_list more;
    double sum = 0;
    va_start(more, count);
    while (count--) {
        int weight = va_arg(more, int);
        sum += weight * va_arg(more, double);
    }
    va_end(more);
    return sum;
}
#define WRITE_TO(text, ...) snprintf(text, 32, __VA_ARGS__)

static int negate(int x) { return -x; }
static inline int apply(int (*function)(int), int x) { return function(x); }
static inline point visit(point (*function)(point, int), point p) { return function(p, 2); }
static inline double crowd(floats (*function)(mixed, odd, floats, double complex, long, long, long, mixed, long, double)) {
    floats f = function((mixed){1, 2}, (odd){{3, 4, 5}}, (floats){6, 7, 8}, 9 + 10 * I, 11, 12, 13, (mixed){14, 15}, 16, 17);
    return f.x + 1e3 * f.y + 1e6 * f.z;
}
static mixed average(floats f, point p, odd o) { return (mixed){o.bytes[2], (f.x + f.y + f.z + p.y) / 4}; }

typedef struct { PyObject_HEAD double real_part, imaginary_part; } ComplexObject;
