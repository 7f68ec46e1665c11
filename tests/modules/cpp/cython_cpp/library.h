#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

namespace lib {

// Knows which of its instances exist, and counts each use of one that does not.
struct Counted {
    static std::set<const Counted *> alive;
    static std::string log;
    static int faults;
    static std::mutex mutex;
    int value;
    Counted(int value = 0) : value(value) {
        if (value < 0) throw std::invalid_argument("negative");
        std::lock_guard<std::mutex> lock(mutex);
        faults += !alive.insert(this).second;
    }
    Counted(const Counted &other) : Counted(other.get()) {}
    Counted &operator=(const Counted &other) { return value = other.get(), get(), *this; }
    ~Counted() {
        std::lock_guard<std::mutex> lock(mutex);
        faults += alive.erase(this) != 1;
        if (value >= 100) log += std::to_string(value) + " ";
    }
    int get() const {
        std::lock_guard<std::mutex> lock(mutex);
        return faults += !alive.count(this), value;
    }
    Counted operator+(const Counted &other) const { return get() + other.get(); }
    bool operator<(const Counted &other) const { return get() < other.get(); }
    explicit operator bool() const { return get(); }
};
std::set<const Counted *> Counted::alive;
std::string Counted::log;
int Counted::faults;
std::mutex Counted::mutex;

inline int alive() { return Counted::alive.size(); }
inline int faults() { return Counted::faults; }
inline std::string take_log() { return std::move(Counted::log); }
inline int apply(Counted (*function)(Counted, int), int n) { return function(Counted(n), 2).get(); }

struct Named { virtual ~Named() {} std::string name = "shape"; };
struct Shape { virtual ~Shape() {} virtual double area() const = 0; int corners = 4; };
struct Shared { long id = 7; };
struct Square : Named, Shape, virtual Shared {
    enum Fill { HOLLOW = 3, SOLID = 9 };
    unsigned flag : 1;
    float side;
    explicit Square(double side) : flag(0), side(side) {}
    double area() const override { return side * side; }
    static int sides() { return 4; }
    const char *which() { return "mutable"; }
    const char *which() const { return "const"; }
    int64_t large() const { return int64_t(1) << 40; }
    std::string copy_of_name() const { return name; }
};
struct Dot : Shape { double area() const override { return 0; } };
inline double twice(const Shape &shape) { return 2 * shape.area(); }

enum class Colour : char { red = 1, green = 5 };
inline Colour other(Colour colour) { return colour == Colour::red ? Colour::green : Colour::red; }

struct Settings { int level = 6; std::string label = "default"; };

inline const char *kind(int) { return "int"; }
inline const char *kind(long) { return "long"; }
inline const char *kind(double) { return "double"; }
inline const char *kind(const std::string &) { return "string"; }
inline const char *kind(Shape *) { return "shape"; }
template <class T> size_t size_of(T) { return sizeof(T); }
template <class T> T first(const std::vector<T> &all) { return all.at(0); }
inline void double_it(int &number) { number *= 2; }

inline int bump(int &number) { return ++number, 1; }
inline int bump(int &&) { return 2; }
inline int consume(int &&number) { return number; }

struct Measure { template <class T> size_t operator()(T &) { return sizeof(T); } };

struct Fragile {
    static bool fails;
    Fragile() { if (fails) throw std::out_of_range("fragile"); }
};
bool Fragile::fails;

// It has neither a default constructor nor an assignment.
struct Ticket {
    const Counted number;
    explicit Ticket(int number) : number(number) {}
    int get() const { return number.get(); }
};

template <class Word> struct Integer {
    Word word;
    Integer(long long value = 0) : word(value) {}
    operator long long() const { return word; }
    bool operator>(const Integer &other) const { return word > other.word; }
};
typedef Integer<short> Narrow;
typedef Integer<__int128> Wide;

typedef struct { int size = 12; } Described;

template <class Function, class... Arguments> void run(Function function, Arguments... arguments) {
    function(arguments...);
}
inline std::string twice_over(std::string text) { return text.at(0), text + text; }

inline int raise(int which) {
    switch (which) {
        case 1: throw std::bad_alloc();
        case 2: throw std::out_of_range("range");
        case 3: throw std::overflow_error("overflow");
        case 4: throw std::logic_error("logic");
        case 5: throw 5;
    }
    return which;
}
inline void as_key_error() { PyErr_SetString(PyExc_KeyError, "handled"); }

}  // namespace lib
