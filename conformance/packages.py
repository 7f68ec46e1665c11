"""Downloads the packages into build/. None of their text is kept in the repository."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

CHAINER = "chainer==7.8.1"
CUPY = "cupy-cuda12x==14.3.0"
NUMBAGG = "numbagg==0.9.6"
QUANTECON = "quantecon==0.11.4"
SCIKIT_LEARN = "scikit-learn==1.9.1"

#: What Chainer needs to be built and imported.
_CHAINER_NEEDS = ["setuptools<70", "wheel", "packaging", "six", "filelock", "typing_extensions"]
_NUMBAGG_NEEDS = ["bottleneck", "jq", "py-cpuinfo", "pytest-benchmark", "tabulate"]
_QUANTECON_NEEDS = ["sympy", "requests", "urllib3", "idna", "certifi", "charset_normalizer"]
_SCIKIT_LEARN_NEEDS = ["joblib", "narwhals", "threadpoolctl"]

_PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
_FOLDER = Path(__file__).resolve().parent.parent / "build" / "conformance"


def chainer() -> Path:
    """Return a folder from which Chainer can be imported."""
    return _install(CHAINER, _CHAINER_NEEDS, ["--no-build-isolation", CHAINER])


def cupy() -> Path:
    """Return the folder of CuPy's unpacked wheel. Only its Python files are used."""
    return _install(CUPY, [CUPY])


def numbagg() -> Path:
    """Return the folder of numbagg's unpacked sdist, which alone has its settings for pytest."""
    folder = _install(NUMBAGG, _NUMBAGG_NEEDS)
    if not (folder / "pyproject.toml").exists():
        with tempfile.TemporaryDirectory() as downloads:
            options = ["--no-deps", "--no-binary", "numbagg", "--dest", downloads]
            subprocess.run([*_PIP, "download", "--quiet", *options, NUMBAGG], check=True)
            (sdist,) = Path(downloads).iterdir()
            with tarfile.open(sdist) as archive:
                archive.extractall(downloads, filter="data")
            shutil.copytree(Path(downloads, folder.name), folder, dirs_exist_ok=True)
    return folder


def quantecon() -> Path:
    """Return a folder from which QuantEcon, with its tests, can be imported."""
    return _install(QUANTECON, [QUANTECON, *_QUANTECON_NEEDS])


def scikit_learn() -> Path:
    """Return the folder of scikit-learn's unpacked wheel, which has its Cython sources too."""
    return _install(SCIKIT_LEARN, [SCIKIT_LEARN, *_SCIKIT_LEARN_NEEDS])


def _install(requirement: str, *steps: list[str]) -> Path:
    folder = _FOLDER / requirement.replace("==", "-")
    finished = folder / ".finished"
    if not finished.exists():
        print(f"Downloading {requirement} into {folder}", flush=True)
        pip = [*_PIP, "install", "--quiet"]
        options = ["--no-deps", "--no-compile", "--upgrade", "--target", str(folder)]
        environment = os.environ | {"PYTHONPATH": str(folder)}
        for step in steps:
            subprocess.run([*pip, *options, *step], check=True, env=environment)
        finished.touch()
    return folder
