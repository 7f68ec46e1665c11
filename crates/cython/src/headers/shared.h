/* What follows a module's headers in both C and C++. */
#ifndef likely
#define likely(x) __builtin_expect(!!(x), 1)
#endif
#ifndef unlikely
#define unlikely(x) __builtin_expect(!!(x), 0)
#endif

/* A record is found in the object file by its label. */
#define HOTLOOP_RECORD(label, real, ...) \
    static const struct { \
        char hotloop_label[40]; \
        unsigned long long hotloop_words[7]; \
        double hotloop_real; \
    } hotloop_record __attribute__((used)) = {label, {__VA_ARGS__}, real};

