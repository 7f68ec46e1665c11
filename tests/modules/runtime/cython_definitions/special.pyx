"""Special methods and pickling of extension types."""

cimport cython
from cpython.ref cimport Py_REFCNT

calls = []

cdef answer(name, left, right):
    """An operand named `no` declines."""
    calls.append((name, type(left).__name__, type(right).__name__))
    return NotImplemented if getattr(left, "declines", False) else name

cdef class Operand:
    cdef readonly bint declines

    def __init__(self, bint declines=False):
        self.declines = declines

cdef class Left(Operand):
    def __add__(self, other): return answer("Left.add", self, other)
    def __pow__(self, other, modulus): return answer(f"Left.pow {modulus}", self, other)
    def __matmul__(self, other): return answer("Left.matmul", self, other)
    def __lt__(self, other): return answer("Left.lt", self, other)

cdef class Right(Operand):
    def __radd__(self, other): return answer("Right.radd", self, other)
    def __rpow__(self, other, modulus=None): return answer(f"Right.rpow {modulus}", self, other)
    def __rdivmod__(self, other): return answer("Right.rdivmod", self, other)
    def __eq__(self, other): return answer("Right.eq", self, other)

cdef class Both(Operand):
    def __add__(self, other): return answer("Both.add", self, other)
    def __radd__(self, other): return answer("Both.radd", self, other)
    def __pow__(self, other): return answer("Both.pow", self, other)
    def __rpow__(self, other): return answer("Both.rpow", self, other)
    def __iadd__(self, other): return answer("Both.iadd", self, other)
    def __ipow__(self, other, modulus): return answer(f"Both.ipow {modulus}", self, other)
    def __hash__(self): return -1

cdef class LeftHeir(Both):
    def __add__(self, other): return answer("LeftHeir.add", self, other)
    def __gt__(self, other): return answer("LeftHeir.gt", self, other)

cdef class RightHeir(Left):
    def __radd__(self, other): return answer("RightHeir.radd", self, other)
    def __rpow__(self, other, modulus): return answer(f"RightHeir.rpow {modulus}", self, other)
    def __ge__(self, other): return answer("RightHeir.ge", self, other)

cdef class PlainHeir(Both):
    pass

@cython.c_api_binop_methods(True)
cdef class Old(Operand):
    def __add__(x, y): return answer("Old.add", x, y)
    def __radd__(x, y): return answer("Old.radd", x, y)
    def __pow__(x, y, z): return answer(f"Old.pow {z}", x, y)
    def __matmul__(Old x, y): return answer("Old.matmul", x, y)
    def __iadd__(self, other): return answer("Old.iadd", self, other)

cdef class Modulus:
    """Its instances have a trivial destructor, and its `__pow__` can do without one."""
    cdef int value

    def __cinit__(self): self.value = 5
    def __dealloc__(self): calls.append(("Modulus.dealloc", self.value))
    def __pow__(self, exponent, modulus): return pow(int(self), exponent, (<Modulus>modulus).value)
    def __richcmp__(self, other, int op): return op

    @staticmethod
    def blank(): return (<Modulus>Modulus.__new__(Modulus)).value

cdef class Listed(list):
    def __radd__(self, other): return "radd"
    def __mul__(self, other): return NotImplemented

cdef class Whole(int):
    def __rsub__(self, other): return "rsub"
    def __lt__(self, other): return "lt"

cdef class Results:
    """Each special method gives what it is told to."""
    cdef object value
    def __init__(self, value): self.value = value
    def __len__(self): return self.value
    def __hash__(self): return self.value
    def __contains__(self, item): return self.value
    def __nonzero__(self): return self.value
    def __long__(self): return self.value
    def __setitem__(self, key, value): pass
    def __setattr__(self, name, value): calls.append(name)
    def __get__(self, instance, owner): return instance is None, owner
    def __set__(self, instance, value): pass

cdef class Deleting:
    def __delitem__(self, key): pass

cdef class Bare:
    pass

cdef class Started:
    def __cinit__(self): pass

@cython.total_ordering
cdef class Ranked:
    cdef int rank
    def __init__(self, int rank): self.rank = rank
    def __eq__(self, other): return self.rank == (<Ranked?>other).rank
    def __lt__(self, other): return self.rank < other.rank if isinstance(other, Bare) else self.rank < (<Ranked>other).rank

@cython.total_ordering
cdef class Unranked:
    def __lt__(self, other): return True

cdef class Indexed:
    def __len__(self): return 3
    def __getitem__(self, Py_ssize_t index):
        if index > 2:
            raise IndexError
        return index

@cython.collection_type("sequence")
cdef class Sequence:
    def __len__(self): return 3
    def __getitem__(self, Py_ssize_t index):
        if index > 2:
            raise IndexError
        return index
    def __setitem__(self, Py_ssize_t index, value): calls.append(index)

@cython.collection_type("sequence")
cdef class Sliced:
    def __len__(self): return 2
    def __getitem__(self, index): return ["a", "b"][index], index

@cython.collection_type("mapping")
cdef class Mapping:
    def __len__(self): return 1
    def get(self, key, default): return key if key == "a" else default

def matched(value):
    match value:
        case [first, *_]:
            return "sequence", first
        case {"a": found}:
            return "mapping", found

cdef class Open:
    cdef dict __dict__
    cpdef name(self): return "C"
    def run(self): return self.name()

cdef class Closed:
    cpdef name(self): return "C"
    def run(self): return self.name()
    def update(self, first=None, **rest): return rest
    def only(self, **rest): return rest
    def one(self, value): return value
    def __call__(self, **rest): return rest
    @classmethod
    def make(cls, **rest): return rest

cdef class Opened(Closed):
    cdef dict __dict__

@cython.trashcan(True)
cdef class Link:
    cdef object rest
    def __init__(self, rest): self.rest = rest

cdef class Dropping:
    cdef object rest
    def __init__(self, rest): self.rest = rest
    def __dealloc__(self):
        # The count is raised meanwhile, so a reference that comes and goes does not free it again.
        calls.append(Py_REFCNT(self))
        held = [self]
        calls.append((len(held), Py_REFCNT(self)))

@cython.trashcan(True)
cdef class Clearing:
    cdef object rest
    def __init__(self, rest): self.rest = rest
    def __dealloc__(self): self.rest = None

# Pickling

cdef class Numbers:
    cdef public int count
    cdef public double Weight

cdef class Labelled(Numbers):
    cdef public object label
    cdef dict __dict__

cdef class Restoring:
    cdef public object b, a
    def __setstate__(self, state):
        calls.append(state)
        self.a, self.b = state[:2]

cdef class RestoringHeir(Restoring):
    cdef public int c

cdef class Delegating:
    cdef public object a
    def __setstate__(self, state):
        self.__setstate_cython__(state)
        self.a += 1

cdef class Getting:
    cdef public object a
    def __getstate__(self): return self.__reduce_cython__()[2]

cdef class Reducing:
    def __reduce__(self): return int, ()

@cython.auto_pickle(False)
cdef class Manual:
    cdef public int a

@cython.auto_pickle(False)
cdef class ManualHeir(Numbers):
    cdef public int more

cdef class Pointing:
    cdef int *first
    cdef int *second

cdef class Private:
    cdef public int Z, _A, __b

cdef class Failure(Exception):
    cdef public int code

@cython.internal
cdef class Hidden:
    cdef public int a

def hidden():
    return Hidden()
