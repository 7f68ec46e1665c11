#include <functional>
#include <memory>
#include <string>

namespace geo {

struct Shape {
    virtual ~Shape() {}
    struct Label { std::string text = "inner"; };
};
struct Square : Shape {
    int side = 3;
    std::shared_ptr<Label> caption;
    std::function<int(int)> scale = [](int by) { return 3 * by; };
    std::function<int(const std::string &)> measure;
};

enum class Unit { metre = 1, foot = 3 };
enum class Turn { left, right };
inline int degrees(Turn turn) { return turn == Turn::left ? -90 : 90; }

struct Versions { enum Number { first = 1, second = 2 }; };
inline int version(Versions::Number number) { return 10 * number; }

constexpr const char greeting[] = "hello";
inline std::function<int(const std::string &)> by_length() {
    return [](const std::string &text) { return int(text.size()); };
}
template <class Function> PyObject *apply(int times, Function function) {
    return function(std::string(times, 'x'));
}
inline int one() { return 1; }
inline int two() { return 2; }

}  // namespace geo
