"""What Numba gives for some calls of a function, for tests to compare with."""

import fcntl
import hashlib
import importlib.metadata
import importlib.util
import os
import pickle
import platform
import subprocess
import sys
from pathlib import Path

import pytest


def load(path):
    """The module in a file, which is imported anew."""
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def outcome(function, arguments):
    """The result of a call, or the class of its exception."""
    try:
        return function(*arguments)
    except (ArithmeticError, ValueError) as error:
        return type(error)


def answers(njit, function, calls):
    """The names of the types in the tuple that `function` returns, and the outcome of each call.
    All the calls have the same argument types."""
    compiled = njit(function)
    outcomes = [outcome(compiled, arguments) for arguments in calls]
    (signature,) = compiled.nopython_signatures
    return [str(getattr(it, "dtype", it)) for it in signature.return_type], outcomes


def numba_answers(config, source, calls):
    """The file with `source`, and Numba's `answers` for each of its functions that `calls` names.
    Numba compiles slowly, so they are kept between runs."""
    versions = [sys.version, *map(importlib.metadata.version, ["numba", "numpy"])]
    question = repr((source, calls, versions)).encode() + Path(__file__).read_bytes()
    folder = config.cache.mkdir(f"numba-{hashlib.sha256(question).hexdigest()[:16]}")
    if platform.machine() != "x86_64":
        pytest.skip("the answers are those of Numba on x86-64")
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "answers").exists():
            (folder / "table.py").write_text(source)
            (folder / "calls").write_bytes(pickle.dumps(calls))
            # With AVX-512, LLVM converts a float that is out of range to other unsigned integers.
            cpu = {"NUMBA_CPU_NAME": "x86-64-v2", "NUMBA_CPU_FEATURES": "", "NUMBA_OPT": "1"}
            subprocess.run([sys.executable, __file__, folder], check=True, env=os.environ | cpu)
    return folder / "table.py", pickle.loads((folder / "answers").read_bytes())


def main(folder):
    import numba

    module, calls = load(folder / "table.py"), pickle.loads((folder / "calls").read_bytes())
    found = {name: answers(numba.njit, getattr(module, name), calls[name]) for name in calls}
    (folder / "answers").write_bytes(pickle.dumps(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
