"""Functions that have no source, which are decompiled."""

import ast
import importlib.util
import marshal
import pickle
import runpy
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from hotloop._functions import bytecode, decompiler

FUZZER = Path(__file__).parents[3] / "tools" / "fuzz_decompiler.py"

EVERYTHING = """
def f(a, n, *rest, scale=2):
    total, low = 0.0, 1 << 62
    for i in range(n):
        if i % 2 and not 0 < a[i] <= 5 or i == 7:
            continue
        while (j := i * 2) < low - 1:
            low -= low // 2
            if low == j:
                break
        else:
            total += -1.5 ** 2 if a[i] > 3 else (-2) ** i
        a[i], a[0] = a[0], a[i]
        a[1:3] += 1
    def add(x, y=3):
        nonlocal total
        total += x * y
    add(2)
    try:
        assert n < 8, "long"
        total += 1 // (n - 3)
    except ZeroDivisionError:
        total -= 100
    except AssertionError:
        return -1.0, 0, 0
    finally:
        a[-1] = 9
    squares = [x * x for x in rest if x > 1]
    return total * scale, sum(squares) + max(*rest), (lambda k: k or low)(n - 3)
"""


def made(text, name="f", file="<made>"):
    exec(compile(text, file, "exec"), scope := {})
    return scope[name]


def test_a_function_made_by_exec():
    function = made(EVERYTHING)
    compiled = hl.njit(function)
    for n in range(0, 10):
        ours, theirs = np.arange(10.0), np.arange(10.0)
        assert compiled(ours, n, 1, 2, 3) == function(theirs, n, 1, 2, 3)
        assert (ours == theirs).all()


def test_a_closure_a_lambda_and_a_pickle():
    function = made("def f(k):\n return lambda x: x * k if x > 0 and k else -x")(3)
    for compiled in hl.njit(function), pickle.loads(pickle.dumps(hl.njit(function))):
        assert [compiled(2), compiled(-2)] == [6, 2]


def test_branches_that_end_alike_keep_their_own_types():
    """With no places to go by, the two ends look like copies that Python has made of one."""
    tree = ast.parse("def f(c, x, y):\n if c: z = x // 2\n else: z = y // 2\n return int(z)")
    for node in ast.walk(tree):
        for name in node._attributes:
            setattr(node, name, 1)
    text = decompiler.decompile(made(tree).__code__).text
    assert "x // 2" in text
    assert "y // 2" in text


def test_standard_input():
    text = "import hotloop as hl\nprint(hl.njit(lambda x: x + 1)(2))"
    assert subprocess.check_output([sys.executable], input=text, text=True) == "3\n"


def test_messages_and_tracebacks_have_the_lines_of_the_code():
    text = "\n" * 20 + "def f(x, y):\n if x: x += 1; x += 2\n\n if (x > 5 or\n  y // x): pass\n"
    with pytest.raises(ZeroDivisionError) as caught:
        hl.njit(made(text, file="gone.py"))(0, 1)
    last = traceback.extract_tb(caught.tb)[-1]
    assert (last.filename, last.name, last.lineno) == ("gone.py", "f", 25)
    with pytest.raises(hl.CompileError, match=r"gone\.py:25:[^$]*25 \|.*y // x"):
        hl.njit(made(text, file="gone.py"))(1, (1, 2))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("global math\n import math", "it has an import .*line 3"),
        ("try: x = 1 // x\n finally:\n  if x: return 2", "a finally clause that returns"),
        ("match x:\n  case [a]: return a", "a match statement"),
    ],
)
def test_what_cannot_be_recovered_is_refused(body, reason):
    with pytest.raises(hl.CompileError, match=f"no source and.*{reason}"):
        hl.njit(made(f"def f(x):\n {body}"))(1)


def test_an_objmode_block_may_import():
    lines = [
        "def f(x):",
        " with hl.objmode(y='float64'):",
        "  import math, os.path, cmath as c, xml.etree.ElementTree as tree",
        "  from math import floor, ceil as up",
        "  y = math.e + len(os.path.sep) + c.pi + len(tree.__name__) + floor(x) + 10 * up(x)",
        " return y",
    ]
    function = made("\n".join(lines))
    function.__globals__["hl"] = hl
    assert hl.njit(function)(1.5) == pytest.approx(np.e + 1 + np.pi + 21 + 1 + 20)


def test_a_wrong_tree_is_never_accepted():
    """Each text differs from the first in one respect, which the check must see."""
    text = "def f(x, y):\n try: x = g(x, 1.0) if x < y else 0.0\n except OSError: pass\n g(x)"
    edits = [("1.0", "1"), ("0.0", "-0.0"), ("if x", "if not x"), ("1.0", "k=1.0"), ("x =", "y =")]
    edits += [("pass", "raise"), ("OSError", "Exception"), ("x, y", "y, x")]
    edits += [("0.0\n except OSError: pass", "0.0; return g(x)\n except OSError: pass")]
    first, others = made(text).__code__, [made(text.replace(*edit)).__code__ for edit in edits]
    decompiler.comparison.require_same(first, marshal.loads(marshal.dumps(first)))
    for other in others:
        with pytest.raises(decompiler.Unrecoverable):
            decompiler.comparison.require_same(first, other)


def test_every_function_of_a_real_module_is_recovered():
    for name in "colorsys", "bisect", "hotloop._prelude.sorts":
        path = importlib.util.find_spec(name).origin
        module = compile(Path(path).read_bytes(), path, "exec", dont_inherit=True)
        for code in bytecode.nested(module):
            if code.co_name.isidentifier() and code.co_name != "__annotate__":
                decompiler.decompile(code)


def test_generated_functions_behave_as_their_texts_do():
    assert list(runpy.run_path(str(FUZZER))["faults"](range(20))) == []
