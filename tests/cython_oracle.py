"""Cython's own build of the modules in a folder, for tests to compare with."""

import hashlib
import importlib.metadata
import importlib.util
import subprocess
import sys
import sysconfig

import numpy as np

# Python builds its extensions with `-fwrapv`, under which signed integers wrap.
FLAGS = ["-w", "-shared", "-fPIC", "-fopenmp", "-fwrapv"]


def cython_build(config, sources, names):
    """The folder of the extension modules. The build is slow, so it is kept between runs."""
    texts = b"".join(
        path.read_bytes() for path in sorted([*sources.glob("*.p[xy]*"), *sources.glob("*.h")])
    )
    versions = [sys.version, *map(importlib.metadata.version, ["cython", "numpy", "scipy"])]
    digest = hashlib.sha256(texts + repr([versions, FLAGS]).encode()).hexdigest()
    folder = config.cache.mkdir(f"cython-{digest[:16]}")
    headers = [f"-I{sources}", f"-I{sysconfig.get_path('include')}", f"-I{np.get_include()}"]
    for name in [name for name in names if not (folder / f"{name}.so").exists()]:
        (source,), c_file = sources.glob(f"{name}.py*"), folder / f"{name}.c"
        cython = [sys.executable, "-m", "cython", "-3", "-Xfreethreading_compatible=True"]
        is_cpp = "# distutils: language = c++" in source.read_text()
        subprocess.run([*cython, *["--cplus"] * is_cpp, source, "-o", c_file], check=True)
        options = [*FLAGS, *headers, "-o", folder / f"{name}.so"]
        subprocess.run(["g++" if is_cpp else "gcc", c_file, *options], check=True)
    return folder


def cython_module(config, sources, name):
    """Cython's build of one module, loaded into this process."""
    binary = cython_build(config, sources, [name]) / f"{name}.so"
    spec = importlib.util.spec_from_file_location(name, binary)
    spec.loader.exec_module(loaded := importlib.util.module_from_spec(spec))
    return loaded
