/* What loose.pyx declares only roughly. */
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

typedef unsigned char tiny_t;
typedef uint64_t count_t;
typedef int64_t offset_t;

typedef double (*curve_t)(double);
static double doubled(double x) { return 2 * x; }
static long negated(long x) { return -x; }
static curve_t get_curve(void) { return doubled; }
static double (*curve)(double) = doubled;
static double (*curves[2])(double) = {doubled, doubled};

typedef struct {
    short first, second;
    long wide;
    double real;
    unsigned *counts;
    unsigned char *bytes;
    long (*hook)(long);
} entry;
static short shorts[4] = {1, -2, 3, 4};
static unsigned counts[2] = {4000000000u, 1};
static unsigned char bytes[2] = {200, 0};
static entry sample = {1, 2, 1L << 40, 2.75, counts, bytes, negated};
static short small = -7;
static short *get_shorts(void) { return shorts; }
static short get_short(void) { return -3; }
static double fraction(void) { return -2.75; }
static long large(void) { return (1L << 40) + 1; }
static long same(long x) { return x; }
static double real(double x) { return x; }

typedef struct opaque { int hidden; } *handle_t;
static struct opaque the_opaque = {42};
static handle_t get_handle(void) { return &the_opaque; }

#define DIVIDE(a, b) ((a) / (b))
#define INVERT(x) (~(x))
#define SIZE(x) sizeof(x)
#define LENGTH(a) (sizeof(a) / sizeof((a)[0]))
#define NEXT(p) ((p) + 1)
#define HIDDEN(p) ((p)->hidden)
#define SECOND_VALUE(list) ((list)->next->value)
#define PUSH(head, node) do { (node)->next = (head); (head) = (node); } while (0)
#define SWAP(a, b) do { __typeof__(a) held = (a); (a) = (b); (b) = held; } while (0)
#define BUMP(x) (++(x))
#define ADDRESS(x) ((void *)&(x))
#define MASK(a, b) ((a) & (b))
#define QUOTE(x) #x
#define WIDE(x) x##ULL
#define FIELD(s, name) ((s).name)
#define NEW(type, count) ((type *)calloc(count, sizeof(type)))
#define RENAMED same
#define LIMIT 12

static long with_list(long (*read)(va_list), ...) {
    va_list list;
    va_start(list, read);
    long result = read(list);
    va_end(list);
    return result;
}

typedef struct {
    uint64_t plain : 40;
    int64_t with_sign : 48;
} wide_fields;

typedef long long flag_t;
typedef unsigned char small_flag_t;
typedef int signed_t;
static long long high_bit(void) { return 1LL << 40; }
static __int128 product(long a, long b) { return (__int128)a * b; }

static int last_checked;
#define CHECKED(x) (last_checked = (x), #x)
