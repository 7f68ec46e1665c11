"""Finding a function's source, wherever it was defined."""

import ast
import importlib.util
import linecache
import os
import subprocess
import sys
import traceback
import types
import zipfile
import zipimport

import numpy as np
import pytest

import hotloop as hl
from hotloop._functions import bytecode, source

CLEAN = """\
import hotloop as hl
# größe
@hl.njit(
    nogil=True)
def größe(x):
    if x > 0:
        return x + 1
    return len("é")"""


def load(path):
    spec = importlib.util.spec_from_file_location("sample", path)
    exec(
        compile(path.read_bytes(), path, "exec"),
        vars(module := importlib.util.module_from_spec(spec)),
    )
    return module


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("    ", "\t").replace("# g", "\f# g").encode(),
        f"# coding: latin-1\n{CLEAN}\n".encode("latin-1"),
    ],
    ids=["plain", "crlf and bom", "tabs", "latin-1"],
)
def test_any_form_of_file(tmp_path, data):
    (path := tmp_path / "a module.py").write_bytes(data)
    assert load(path).größe(2) == 3


def test_a_module_in_a_zip_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "modules.zip", "w") as archive:
        archive.writestr("zipped.py", f"# coding: cp1252\n\f\n{CLEAN}".encode("cp1252"))
    spec = zipimport.zipimporter(str(tmp_path / "modules.zip")).find_spec("zipped")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    assert module.größe(2) == 3


def test_a_notebook_cell(monkeypatch):
    name, scope = "<ipython-input-3-0123>", {}
    monkeypatch.setitem(linecache.cache, name, (len(CLEAN), None, CLEAN.splitlines(True), name))
    exec(compile(CLEAN, name, "exec"), scope)
    assert scope["größe"](2) == 3


def test_several_lambdas_on_a_line():
    made = [
        lambda x: x + 1,
        lambda x, y="lambda": x * 5,
        (lambda k: lambda x: x - k)(7),
        lambda x: 0,
    ]
    assert [hl.njit(function)(2) for function in made] == [3, 10, -5, 0]


def test_an_edited_file_is_never_mistaken_for_the_loaded_one(tmp_path):
    (path := tmp_path / "edited.py").write_text(CLEAN)
    stale, moved = load(path), load(path)
    path.write_text(CLEAN.replace("x + 1", "x + 2"))
    assert stale.größe(2) == 3
    assert load(path).größe(2) == 4
    path.write_text("# A new first line.\n" + CLEAN)
    assert moved.größe(2) == 3
    assert not moved.größe._definition.source.version.is_decompiled


@pytest.mark.parametrize(
    "edit",
    [
        ("x + 1", "x + 2"),
        ("x + 1", "x + 1.0"),
        ("x > 0:", "x > 0.0:"),
        ("return x + 1", "x += 1\n        return x"),
        ("größe(x)", "größe(x, y=0)"),
    ],
)
def test_the_date_of_a_file_proves_nothing(tmp_path, edit):
    (path := tmp_path / "swapped.py").write_text(CLEAN)
    stale = load(path)
    path.write_text(CLEAN.replace(*edit))
    os.utime(path, (0, 0))
    assert stale.größe(2) == 3
    assert stale.größe._definition.source.version.is_decompiled


def test_lines_added_after_the_last_instruction_are_noticed(tmp_path):
    (path := tmp_path / "longer.py").write_text("def f(a):\n    a[0] = 1\n")
    stale = load(path)
    path.write_text(path.read_text() + "    a[0] = 2\n")
    hl.njit(stale.f)(a := np.zeros(1))
    assert a[0] == 1


@pytest.mark.parametrize("in_linecache", [False, True])
def test_a_rewritten_tree_is_not_mistaken_for_its_text(tmp_path, monkeypatch, in_linecache):
    text, file = "def f(x):\n    return x + 1\n", str(tmp_path / "rewritten.py")
    if in_linecache:
        monkeypatch.setitem(linecache.cache, file, (len(text), None, text.splitlines(True), file))
    else:
        (tmp_path / "rewritten.py").write_text(text)
    tree = ast.parse(text)
    tree.body[0].body[0].value.right.value = 5
    exec(compile(tree, file, "exec"), scope := {})
    assert hl.njit(scope["f"])(1) == 6


def test_a_cell_that_is_compiled_one_statement_at_a_time(monkeypatch):
    text, name = "import math\ndef f(x):\n    return math.floor(x)\n", "<cell 7>"
    monkeypatch.setitem(linecache.cache, name, (len(text), None, text.splitlines(True), name))
    scope = {}
    for statement in ast.parse(text).body:
        exec(compile(ast.Module([statement], []), name, "exec"), scope)
    assert hl.njit(scope["f"])(2.5) == 2


@pytest.mark.parametrize(
    "name",
    ["argparse", "dataclasses", "statistics", "numpy.polynomial._polybase", "scipy.stats._qmc"],
)
def test_every_function_of_a_real_module_is_found(name):
    module = importlib.import_module(name)
    with open(module.__file__, "rb") as file:
        whole = compile(file.read(), module.__file__, "exec", dont_inherit=True)
    written = [
        code
        for code in bytecode.nested(whole)
        if code.co_flags & 1 and (code.co_name.isidentifier() or code.co_name == "<lambda>")
        if code.co_name != "__annotate__"
    ]
    assert len(written) > 30
    for code in written:
        cells = tuple(types.CellType() for _ in code.co_freevars)
        found = source.find(types.FunctionType(code, vars(module), closure=cells))
        assert not found.version.is_decompiled
        assert found.version.data[: found.offset].count(b"\n") + 1 == code.co_firstlineno


_Shape__scale, __scale = 3, 100


class Shape:
    @staticmethod
    @hl.njit
    def area(side):
        __square = side * side
        return __square * __scale


def test_private_names_are_mangled():
    assert Shape.area(2) == Shape.area.py_func(2) == 12


def test_an_assert_that_pytest_has_rewritten():
    @hl.njit
    def checked(x):
        assert x > 0, "not positive"
        return x

    assert checked(1) == 1
    with pytest.raises(AssertionError, match="not positive"):
        checked(0)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_asserts_follow_the_level_at_which_the_function_was_compiled(tmp_path, level):
    text = (
        'def f(x):\n    "Doc."\n    try:\n        assert x\n    except Exception:\n        x = 7\n'
    )
    (path := tmp_path / "levels.py").write_text(text + "    return x, __debug__\n")
    exec(compile(path.read_text(), path, "exec", optimize=level), scope := {})
    assert hl.njit(scope["f"])(0) == scope["f"](0)


def test_a_traceback_in_a_folder_whose_name_is_not_utf8(tmp_path):
    (folder := tmp_path / os.fsdecode(b"caf\xe9")).mkdir()
    (path := folder / "m.py").write_text("def f(x):\n    return 1 // x\n")
    with pytest.raises(ZeroDivisionError) as caught:
        hl.njit(load(path).f)(0)
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.filename, last.name, last.line) == (str(path), "f", "return 1 // x")


def test_functions_share_the_text_of_their_file(tmp_path):
    functions = "".join(f"def f{k}(x):\n    return x + {k}\n" for k in range(40))
    (tmp_path / "large.py").write_text(functions + f"# {'.' * 997}\n" * 4000)
    script = """if 1:
        import hotloop as hl, large
        pages = lambda: int(open("/proc/self/statm").read().split()[1])
        compiled = [hl.njit(getattr(large, f"f{k}")) for k in range(40)]
        before = compiled[0](1) and pages()
        assert [f(1) for f in compiled] == list(range(1, 41))
        print((pages() - before) * 4096)
    """
    assert int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)) < 40e6
