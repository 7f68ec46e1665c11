"""A module of ours and one of Cython's that cimports it, and the other way round."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cython_oracle import cython_build
from hotloop._cython import module

SOURCES = Path(__file__).with_name("cython_interface")


def run_mixed(config, folder, names, ours):
    """Builds `ours` with hotloop and the other with Cython, and runs the last of `names`."""
    (theirs,) = set(names) - {ours}
    shutil.copy(cython_build(config, SOURCES, [theirs]) / f"{theirs}.so", folder)
    built = module.build(SOURCES / f"{ours}.pyx", ours, module.Options(tier="baseline"))
    module.write(built, folder, ours)
    command = [sys.executable, "-c", f"from {names[-1]} import run; print(run())"]
    finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)
    return (finished.stdout + finished.stderr).strip()


@pytest.mark.parametrize("ours", ["provider", "client"])
def test_either_module_can_move_alone(pytestconfig, tmp_path, ours):
    expected = [5.0, 1, 9, True, 8, 0.5, 9.0, 4, "a shape", "A", "b shape"]
    assert run_mixed(pytestconfig, tmp_path, ["provider", "client"], ours) == repr(expected)


def test_a_class_of_cython_derives_from_ours(pytestconfig, tmp_path):
    output = run_mixed(pytestconfig, tmp_path, ["provider", "heir"], "provider")
    assert output == repr([2.25, 4.5, "a shape"])


def test_ours_cannot_derive_from_a_class_of_cython(pytestconfig, tmp_path):
    output = run_mixed(pytestconfig, tmp_path, ["provider", "heir"], "heir")
    assert output.endswith(
        "derives from a class of provider, so hotloop must build that module too"
    )
