
// ---- What the probes and wrappers of C are written with, as C++ must say it. See `../after.h`.

#pragma GCC diagnostic ignored "-Wattributes"
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
#pragma GCC diagnostic ignored "-Wnarrowing"

namespace hotloop {

// As `__builtin_classify_type` numbers them.
template <class T> constexpr unsigned classify() {
    return std::is_integral<T>::value || std::is_enum<T>::value ? 1
        : std::is_floating_point<T>::value ? 8
        : std::is_scalar<T>::value ? 5 : 12;
}

template <class T> using sized = choose<std::is_void<T>::value || std::is_function<T>::value, char, T>;

template <class T> constexpr unsigned flags() {
    return std::is_signed<underlying<T>>::value | std::is_same<T, bool>::value << 1 | std::is_void<T>::value << 2
        | (std::is_array<T>::value || std::is_function<T>::value) << 3;
}

template <class T> constexpr long long integer(const T &value, std::true_type) { return (long long)value; }
template <class T> constexpr long long integer(const T &, std::false_type) { return 0; }
template <class T> constexpr long long integer(const T &value) {
    return integer(value, std::integral_constant<bool, classify<T>() == 1>());
}

template <class T> constexpr double real(const T &value, std::true_type) { return value; }
template <class T> constexpr double real(const T &, std::false_type) { return 0; }
template <class T> constexpr double real(const T &value) { return real(value, std::is_floating_point<T>()); }

template <class A, class B> using Same = std::is_same<bare<A>, bare<B>>;

}  // namespace hotloop

#undef _Bool
#define _Bool bool
#define _Static_assert static_assert
#define __builtin_types_compatible_p(...) hotloop::Same<__VA_ARGS__>::value

#define HOTLOOP_EXPORT extern "C" __attribute__((visibility("default")))
#define HOTLOOP_WRAPPER HOTLOOP_EXPORT
#define HOTLOOP_DECAYED(...) std::decay<__VA_ARGS__>::type
#define HOTLOOP_TYPE_OF(...) HOTLOOP_DECAYED(decltype(__VA_ARGS__))
#define HOTLOOP_INTEGER(...) hotloop::integer(__VA_ARGS__)
#define HOTLOOP_REAL(...) hotloop::real(__VA_ARGS__)

#define HOTLOOP_DESCRIBE(...) \
    hotloop::classify<__VA_ARGS__>(), sizeof(hotloop::sized<__VA_ARGS__>), \
    alignof(hotloop::sized<__VA_ARGS__>), hotloop::flags<hotloop::bare<__VA_ARGS__>>()
