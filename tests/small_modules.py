"""Builds a Cython module from a text, and runs Python with a folder of modules on its path."""

import importlib.util
import os
import subprocess
import sys
import textwrap

from hotloop._cython import module


def load(folder, text):
    (folder / "one.pyx").write_text(textwrap.dedent(text))
    loaded = importlib.util.module_from_spec(
        importlib.util.spec_from_file_location("one", "one.py")
    )
    module.execute(
        module.build(folder / "one.pyx", "one", module.Options(tier="baseline")).data, loaded
    )
    return loaded


def python(folder, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(folder), *sys.path])}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
