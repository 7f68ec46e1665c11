"""Which module defines each name. Written by tools/prelude_index.py."""

# fmt: off
NAMES_BY_MODULE = {
    "creation": (
        "ndarray.astype", "ndarray.copy", "numpy.arange", "numpy.array", "numpy.asanyarray",
        "numpy.asarray", "numpy.ascontiguousarray", "numpy.asfortranarray", "numpy.astype",
        "numpy.copy", "numpy.empty_like", "numpy.frombuffer", "numpy.fromiter", "numpy.full",
        "numpy.full_like", "numpy.geomspace", "numpy.linspace", "numpy.logspace", "numpy.ones",
        "numpy.ones_like", "numpy.zeros", "numpy.zeros_like",
    ),
    "lists": (
        "builtins.list", "hotloop.typed.List", "list.__add__", "list.__contains__",
        "list.__delitem__", "list.__eq__", "list.__ge__", "list.__getitem__", "list.__gt__",
        "list.__iadd__", "list.__imul__", "list.__le__", "list.__len__", "list.__lt__",
        "list.__mul__", "list.__ne__", "list.__rmul__", "list.__setitem__", "list.append",
        "list.clear", "list.copy", "list.count", "list.extend", "list.index", "list.insert",
        "list.pop", "list.remove", "list.reverse", "tuple.count", "tuple.index",
    ),
    "pointers": (
        "hotloop.carray", "hotloop.farray",
    ),
}
# fmt: on
