"""Modules that cimport each other, of which Cython builds some and hotloop the others."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cython_oracle import cython_build
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_interface")

#: What the heir adds to its client's results.
HEIR = [
    ([4.5, [8.0], [2.0], 106, "OSError('big')", (4,), "ndarray"], 104, "a shape", [8.0]),
    (["huge", "big", "shape"], True),
    ("text", 3, 4),
]


@pytest.fixture(scope="module")
def binaries(pytestconfig):
    return cython_build(pytestconfig, SOURCES, ["provider", "client"])


@pytest.fixture(scope="module")
def ours():
    options, names = module.Options(tier="baseline"), ["provider", "client", "heir"]
    return {name: module.build(SOURCES / f"{name}.pyx", name, options) for name in names}


def run(folder, name):
    command = [sys.executable, "-c", f"from {name} import run\nfor it in run(): print(it)"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout.splitlines()


@pytest.mark.parametrize("theirs", ["provider", "client", "provider client", ""])
def test_any_module_can_move_alone(binaries, ours, tmp_path, theirs):
    for name, built in ours.items():
        if name in theirs:
            shutil.copy(binaries / f"{name}.so", tmp_path)
        else:
            module.write(built, tmp_path, name)
    assert run(tmp_path, "heir") == [*run(binaries, "client"), *map(repr, HEIR)]
