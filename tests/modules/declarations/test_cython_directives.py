"""Every directive that Cython has is known here, in the places where Cython allows it."""

import types

import pytest
from Cython.Compiler import Options as cython_options

from hotloop import CompileError
from hotloop._cython import module

DEFAULTS = cython_options.get_directive_defaults()


@pytest.fixture
def load(tmp_path):
    def load(text):
        source, loaded = tmp_path / "case.pyx", types.ModuleType("case")
        source.write_text(text + "\n")
        module.execute(module.build(source, "case", module.Options(tier="baseline")).data, loaded)
        return loaded

    return load


def is_allowed(name, scope):
    return scope in cython_options.directive_scopes.get(name, [scope])


@pytest.mark.filterwarnings("error")
def test_a_comment_can_give_each_directive_its_default(load):
    names = [name for name in DEFAULTS if is_allowed(name, "module")]
    settings = [
        f"# cython: {name}={DEFAULTS[name] if DEFAULTS[name] != [] else ''}" for name in names
    ]
    assert load("\n".join([*settings, "# cython: warn.all=True", "x = 1"])).x == 1


@pytest.mark.parametrize("name", cython_options.directive_types)
def test_each_directive_is_known(tmp_path, name):
    source = tmp_path / "case.pyx"
    source.write_text("")
    options = module.Options(tier="baseline", directives={name: "None"})
    if name in DEFAULTS and is_allowed(name, "module"):
        module.build(source, "case", options)
    else:
        with pytest.raises(CompileError, match="not for a whole module"):
            module.build(source, "case", options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# cython: old_style_globals=True", "`cython.old_style_globals` is not supported"),
        ("# cython: np_pythran=True", "`cython.np_pythran` is not supported"),
        ("# cython: language_level=4", "must be 2, 3 or 3str"),
        ("# cython: c_string_type=text", "must be bytes, bytearray or str"),
        ("@cython.c_string_type('str')\ncdef f(): pass", "for a whole module, and not for a func"),
        ("@cython.optimize.nothing(True)\ncdef f(): pass", "no directive `optimize.nothing`"),
        ("@cython.overflowcheck(flod=True)\ncdef f(): pass", "no directive `overflowcheck.flod`"),
        ("cdef f():\n with cython.final(True): pass", "not for a `with` block"),
    ],
)
def test_what_is_refused(load, text, message):
    with pytest.raises(CompileError, match=message):
        load(text if text.startswith("#") else f"cimport cython\n{text}")


def test_a_comment_cannot_set_what_is_only_for_classes(load):
    with pytest.warns(RuntimeWarning, match="no directive `final`"):
        type("Child", (load("# cython: final=True\ncdef class A: pass").A,), {})
