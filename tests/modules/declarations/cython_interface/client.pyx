cimport provider
from provider cimport Pair, Shape, Square, real


class Loud(Square):
    def describe(self, prefix):
        return prefix.upper()


def run():
    cdef real[3] values = [1, 2, 4]
    cdef Pair pair = Pair(3, 9)
    cdef Square square = <Square?>provider.unit()
    cdef Shape loud = Loud()
    square.grow(2)
    found = [provider.total(values, 3), provider.calls, provider.larger(&pair)[0]]
    found += [provider.is_long("abc", 2), provider.twice[int](4), provider.twice[real](0.25)]
    found += [square.area(), square.sides, square.describe("a "), loud.describe("a")]
    found += [Shape.describe(loud, "b ")]
    try:
        Shape.area(square)
    except NotImplementedError:
        return found
