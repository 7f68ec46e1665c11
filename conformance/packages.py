"""Downloads the packages into build/. None of their text is kept in the repository."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

CHAINER = "chainer==7.8.1"
CUPY = "cupy-cuda12x==14.3.0"
QUANTECON = "quantecon==0.11.4"

#: What Chainer needs to be built and imported.
_CHAINER_NEEDS = ["setuptools<70", "wheel", "packaging", "six", "filelock", "typing_extensions"]
_QUANTECON_NEEDS = ["sympy", "requests", "urllib3", "idna", "certifi", "charset_normalizer"]

_FOLDER = Path(__file__).resolve().parent.parent / "build" / "conformance"


def chainer() -> Path:
    """Return a folder from which Chainer can be imported."""
    return _install(CHAINER, _CHAINER_NEEDS, ["--no-build-isolation", CHAINER])


def cupy() -> Path:
    """Return the folder of CuPy's unpacked wheel. Only its Python files are used."""
    return _install(CUPY, [CUPY])


def quantecon() -> Path:
    """Return a folder from which QuantEcon, with its tests, can be imported."""
    return _install(QUANTECON, [QUANTECON, *_QUANTECON_NEEDS])


def _install(requirement: str, *steps: list[str]) -> Path:
    folder = _FOLDER / requirement.replace("==", "-")
    finished = folder / ".finished"
    if not finished.exists():
        print(f"Downloading {requirement} into {folder}", flush=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
        options = ["--no-deps", "--no-compile", "--upgrade", "--target", str(folder)]
        environment = os.environ | {"PYTHONPATH": str(folder)}
        for step in steps:
            subprocess.run([*pip, *options, *step], check=True, env=environment)
        finished.touch()
    return folder
