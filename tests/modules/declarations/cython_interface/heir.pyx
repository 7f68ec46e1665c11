import client
import provider

from client cimport Big


cdef class Huge(Big):
    cdef object cycle

    def __cinit__(self):
        self.cycle = [self]

    def __dealloc__(self):
        provider.events.append("huge")

    cdef double[:] corner(self, int at=0):
        return Big.corner(self, at)[:1]


def run():
    return [*client.run(), *client.heirs(Huge)]
