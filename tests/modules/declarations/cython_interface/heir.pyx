import gc

from provider cimport Square, real


cdef class Plain(Square):
    pass


cdef class Big(Square):
    cdef object itself

    cdef real area(self) except -1:
        return 2 * Square.area(self)


def run():
    cdef Square plain, big
    for _ in range(1000):
        plain, big = Plain(), Big()
        (<Big>big).itself = big
    gc.collect()
    return [plain.area(), big.area(), big.describe("a ")]
