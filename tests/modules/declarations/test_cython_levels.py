"""The directives that hold for a whole module: Python 2's language, and what `char *` becomes."""

from pathlib import Path

import pytest

from cython_oracle import cython_build
from hotloop import CompileError
from hotloop._cython import module
from small_modules import load, python

SOURCES = Path(__file__).with_name("cython_levels")


@pytest.mark.parametrize("name", ["old", "latin", "mutable"])
def test_prints_what_cythons_build_prints(pytestconfig, tmp_path, name):
    built = module.build(SOURCES / f"{name}.pyx", name, module.Options(tier="baseline"))
    module.write(built, tmp_path, name)
    folders = [tmp_path, cython_build(pytestconfig, SOURCES, [name])]
    ours, theirs = (python(it, "-c", f"import {name}; {name}.main()") for it in folders)
    assert (ours.stderr, theirs.stderr) == ("", "")
    assert ours.stdout == theirs.stdout != ""


@pytest.mark.parametrize(
    ("text", "message"),
    [("print-1", "in brackets"), ("class C: x = 1; y = [x for x in 'ab']", "another name")],
)
def test_refuses_what_it_cannot_translate(tmp_path, text, message):
    with pytest.raises(CompileError, match=message):
        load(tmp_path, f"# cython: language_level=2\n{text}\n")
