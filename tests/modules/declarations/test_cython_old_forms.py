"""Python 2's spellings that Cython still reads, and names that nothing defines."""

import types

import pytest

from hotloop import CompileError
from hotloop._cython import module

OLD = """
class Meta(type):
    pass

class Plain:
    __metaclass__ = Meta

def untyped(mapping):
    try:
        1 // 0
    except ZeroDivisionError, first:
        pass
    try:
        mapping[None]
    except KeyError as second:
        pass
    exec "mapping['n'] = 8" in {"mapping": mapping}
    print [value for value in mapping.itervalues()]
    return `type(first)`, type(second), 010, type(Plain) is Meta

def typed(mapping, bytearray data):
    cdef int a = 0, b = 0
    cdef char *empty = b""
    try:
        a, b = mapping.values()
    except TypeError:
        data.append("!")
    return a, b, data.decode(b"ascii"), bool(empty), [key for key in mapping.iterkeys()]

cdef double[:] nothing():
    pass

def unset():
    nothing()
"""


def load(tmp_path, text, **directives):
    (source := tmp_path / "case.pyx").write_text(text)
    built = module.build(source, "case", module.Options(tier="baseline", directives=directives))
    module.execute(built.data, loaded := types.ModuleType("case"))
    return loaded


def test_old_forms(tmp_path, capsys):
    old = load(tmp_path, OLD, language_level="2")
    assert old.untyped({}) == (repr(ZeroDivisionError), KeyError, 8, True)
    assert capsys.readouterr().out == "[8]\n"
    assert old.typed({"a": 1, "b": None}, bytearray()) == (0, 0, "!", False, ["a", "b"])
    with pytest.raises(TypeError, match="not initialized"):
        old.unset()


def test_undefined_names_are_errors(tmp_path):
    text = "def f(a):\n    return [b + first for b in a]\ndef g(int a):\n    return second + len(a)"
    with pytest.raises(CompileError, match=r"(?s)`first` is not defined.*`second` is not defined"):
        load(tmp_path, text)
    with pytest.raises(NameError):
        load(tmp_path, text, error_on_unknown_names="False").f([1])
