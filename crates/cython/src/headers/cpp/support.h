// What the probes and wrappers of C++ are written with. It needs C++11.
namespace hotloop {

// Lets any type stand where a simple name must.
template <class T> using type = T;
template <class T> using bare = typename std::remove_cv<typename std::remove_reference<T>::type>::type;
template <bool holds, class Yes, class No> using choose = typename std::conditional<holds, Yes, No>::type;

// An array as a value that can be constructed, assigned and destroyed.
template <class T> struct Box { T value; };

// A memoryview, as Cython's functions take one.
struct View { void *owner; char *data; Py_ssize_t shape[8], strides[8], suboffsets[8]; };

// A variable under `cpp_locals`. Machine code reads `is_set` just after the value.
template <class T> struct Optional {
    union { T value; };
    bool is_set = false;
    Optional() {}
    Optional(const Optional &other) { *this = other; }
    ~Optional() { clear(); }
    Optional &operator=(const Optional &other) { return other.is_set ? set(other.value) : clear(), *this; }
    void clear() { if (is_set) is_set = false, value.~T(); }
    template <class U> void set(U &&given) {
        if (__builtin_addressof(given) == __builtin_addressof(value)) return;
        clear();
        ::new ((void *)__builtin_addressof(value)) T(std::forward<U>(given));
        is_set = true;
    }
};

// ---- Probes

// The bits that `Traits` reads.
template <class T> constexpr unsigned traits() {
    return !std::is_trivially_destructible<T>::value
        | std::is_trivially_default_constructible<T>::value << 1
        | (std::is_trivially_copy_constructible<T>::value && std::is_trivially_destructible<T>::value) << 2
        | (std::is_trivially_copy_assignable<T>::value && !std::is_polymorphic<T>::value
           && std::is_standard_layout<T>::value && !std::is_empty<T>::value) << 3
        | (std::is_trivially_move_constructible<T>::value && std::is_trivially_destructible<T>::value) << 4
#if defined __GLIBCXX__ && _GLIBCXX_USE_CXX11_ABI && !defined _GLIBCXX_DEBUG && !defined __SANITIZE_ADDRESS__
        | 1 << 5
#endif
        ;
}

template <class T, bool = std::is_enum<T>::value> struct Underlying { typedef T type; };
template <class T> struct Underlying<T, true> : std::underlying_type<T> {};
template <class T> using underlying = typename Underlying<T>::type;

template <class T> using sized_scalar = choose<std::is_scalar<T>::value, T, char>;

// Whether an object of type `Found` can be used as one of type `Declared`, where it lies.
template <class Declared, class Found> struct IsAlike {
    typedef underlying<sized_scalar<Declared>> A;
    typedef underlying<sized_scalar<Found>> B;
    static constexpr bool are_scalars = std::is_scalar<Declared>::value && std::is_scalar<Found>::value;
    static constexpr bool value = !are_scalars
        ? std::is_same<Declared, Found>::value
        : sizeof(A) == sizeof(B) && std::is_signed<A>::value == std::is_signed<B>::value
            && std::is_integral<A>::value == std::is_integral<B>::value;
};

template <class Declared, class Found> struct IsWithin : std::integral_constant<bool,
    IsAlike<Declared, Found>::value || std::is_convertible<Found *, Declared *>::value> {};

// The bits that `Evaluation` reads. `Found` is the `decltype` of an expression in parentheses.
template <class Declared, class Found> constexpr unsigned category() {
    return (std::is_lvalue_reference<Found>::value && IsWithin<Declared, bare<Found>>::value)
        | (std::is_rvalue_reference<Found>::value && IsWithin<Declared, bare<Found>>::value) << 1
        | std::is_same<Declared, bare<Found>>::value << 2;
}

// A type that has the class of `T` and always a size.
template <class T> using outline = choose<std::is_scalar<T>::value || std::is_void<T>::value, T, Box<char>>;

template <class From, class To, class = void> struct CanCast : std::false_type {};
template <class From, class To>
struct CanCast<From, To, decltype(void(static_cast<To *>((From *)0)))> : std::true_type {};

// Whether one class is a virtual base of the other.
template <class A, class B> struct IsVirtual : std::integral_constant<bool,
    CanCast<A, B>::value != CanCast<B, A>::value> {};

// ---- Wrappers

template <class T, class U> inline const void *address(U &&object, std::true_type) {
    return static_cast<const T *>(__builtin_addressof(object));
}
template <class T, class U> inline const void *address(U &&object, std::false_type) {
    return (const void *)__builtin_addressof(object);
}
template <class T, class U> inline void *address(U &&object) {
    return const_cast<void *>(address<T>(object, std::is_class<T>()));
}

template <class T, class U> inline void *pointer(U value) {
    static_assert(!std::is_arithmetic<U>::value, "it gives a number, and is declared to give a pointer");
    return (void *)(T)value;
}

// A value as another class, by an implicit conversion if there is one, and else by assignment.
template <class T, class U> inline T converted(U &&value, std::true_type) { return std::forward<U>(value); }
template <class T, class U> inline T converted(U &&value, std::false_type) {
    T result;
    result = std::forward<U>(value);
    return result;
}
template <class T, class U> inline T converted(U &&value) {
    return converted<T>(std::forward<U>(value), std::is_convertible<U, T>());
}

template <class T> inline void destroy(void *object) { static_cast<T *>(object)->~T(); }

// Walks a container that is being converted for Python.
template <class Container> struct Cursor {
    typename Container::const_iterator at, end;
    explicit Cursor(const Container &all) : at(all.begin()), end(all.end()) {}
    bool has_item() const { return at != end; }
    typename Container::const_reference item() const { return *at; }
    void advance() { ++at; }
};

// The bytes of a `bytes`, a `bytearray`, or a `str` that has been found to convert.
inline size_t length(PyObject *text) {
    Py_ssize_t length = 0;
    if (PyUnicode_Check(text)) return PyUnicode_AsUTF8AndSize(text, &length), length;
    return Py_SIZE(text);
}

// What is thrown leaves the Python exception as it is.
template <class Vector> inline void reserve_for(Vector &vector, PyObject *iterable) {
    Py_ssize_t count = PyObject_LengthHint(iterable, 0);
    if (count < 0) throw std::exception();
    vector.reserve(count);
}

// A class that is declared as an integer converts through `long` if it is no larger, and else by its bytes.
template <class T> inline bool has_sign() { return !((T)-1L > (T)0L); }

template <class T> inline PyObject *from_integer(const T &value) {
    if (sizeof(T) > sizeof(long))
        return _PyLong_FromByteArray((const unsigned char *)&value, sizeof(T), PY_LITTLE_ENDIAN, has_sign<T>());
    return has_sign<T>() ? PyLong_FromLong((long)value) : PyLong_FromUnsignedLong((long)value);
}

template <class T> inline T to_integer(PyObject *object) {
    PyObject *number = PyNumber_Index(object);
    if (!number) throw std::exception();
    T value = (T)0L;
    if (sizeof(T) > sizeof(long)) {
        _PyLong_AsByteArray((PyLongObject *)number, (unsigned char *)&value, sizeof(T), PY_LITTLE_ENDIAN, has_sign<T>()
#if PY_VERSION_HEX >= 0x030D0000
                            , 1
#endif
        );
    } else {
        long word = has_sign<T>() ? PyLong_AsLong(number) : (long)PyLong_AsUnsignedLong(number);
        if ((long)(value = (T)word) != word && !PyErr_Occurred())
            PyErr_SetString(PyExc_OverflowError, "value too large to convert");
    }
    Py_DECREF(number);
    if (PyErr_Occurred()) throw std::exception();
    return value;
}

// Holds the GIL. A thread that had no state keeps the new one if an exception is set in it.
struct Gil {
    bool is_new = !PyGILState_GetThisThreadState();
    PyGILState_STATE before = PyGILState_Ensure();
    ~Gil() {
        if (is_new && PyErr_Occurred()) PyEval_SaveThread();
        else PyGILState_Release(before);
    }
};

// A field that holds a Python object, in a class that the module defines.
struct Object {
    PyObject *held;
    Object() { Gil gil; Py_INCREF(held = Py_None); }
    Object(const Object &other) { Gil gil; Py_INCREF(held = other.held); }
    Object &operator=(Object other) { std::swap(held, other.held); return *this; }
    ~Object() { Gil gil; Py_DECREF(held); }
};

// The machine code of a method of such a class.
template <class Class, int position> struct __attribute__((visibility("hidden"))) Method {
    static void *address;
};
template <class Class, int position> void *Method<Class, position>::address;
template <class Class, int position> inline void *method() {
    if (void *address = Method<Class, position>::address) return address;
    throw std::logic_error("the methods of a cppclass run only in its own module, once that has started");
}
template <class Class, int position> inline void set_method(void *address) {
    Method<Class, position>::address = address;
}

// A variable that closures share.
template <class T> inline PyObject *new_cell() {
    auto destructor = [](PyObject *cell) { delete (Box<T> *)PyCapsule_GetPointer(cell, nullptr); };
    Box<T> *box = new Box<T>();
    PyObject *cell = PyCapsule_New(box, nullptr, destructor);
    if (!cell) delete box;
    return cell;
}

// `pthread_exit` unwinds as an exception does, and must not be stopped.
inline void pass_on_thread_exit() {
#ifdef __GLIBCXX__
    try { throw; } catch (abi::__forced_unwind &) { throw; } catch (...) {}
#endif
}

// Each of these is called in a handler, sets a Python exception, and gives a wrapper's status.
__attribute__((cold, noinline)) inline int raise() {
    pass_on_thread_exit();
    Gil gil;
    return __Pyx_CppExn2PyErr(), -1;
}

template <class Function> __attribute__((cold, noinline)) int raise_by(Function translate) {
    pass_on_thread_exit();
    Gil gil;
    try { translate(); } catch (...) { __Pyx_CppExn2PyErr(); }
    if (!PyErr_Occurred()) PyErr_SetString(PyExc_RuntimeError, "Error converting c++ exception.");
    return -1;
}

__attribute__((cold, noinline)) inline int raise_as(void *globals, const char *name) {
    pass_on_thread_exit();
    Gil gil;
    PyObject *kind = PyDict_GetItemString((PyObject *)globals, name);
    if (!kind) kind = PyDict_GetItemString(PyEval_GetBuiltins(), name);
    if (!kind) return PyErr_Format(PyExc_NameError, "name '%s' is not defined", name), -1;
    try { throw; }
    catch (const std::exception &error) { PyErr_SetString(kind, error.what()); }
    catch (...) { PyErr_SetNone(kind); }
    return -1;
}

}  // namespace hotloop
