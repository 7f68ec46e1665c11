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
CYTHON = "cython==3.3.2"
GALOIS = "galois==0.4.13"
LIBROSA = "librosa==0.11.0"
NUMBA = "numba==0.68.1"
NUMBAGG = "numbagg==0.9.6"
NUMPY = "numpy==2.4.6"
PYNNDESCENT = "pynndescent==0.8.2"
QUANTECON = "quantecon==0.11.4"
RESAMPY = "resampy==0.4.3"
SCIKIT_LEARN = "scikit-learn==1.9.1"
SCIPY = "scipy==1.17.1"
STUMPY = "stumpy==1.14.1"

#: As in scikit-learn's own build.
SCIKIT_LEARN_DIRECTIVES = {
    "boundscheck": "False",
    "wraparound": "False",
    "initializedcheck": "False",
    "nonecheck": "False",
    "cdivision": "True",
}

#: What Chainer needs to be built and imported.
_CHAINER_NEEDS = ["setuptools<70", "wheel", "packaging", "six", "filelock", "typing_extensions"]
_NUMBAGG_NEEDS = ["bottleneck", "jq", "py-cpuinfo", "pytest-benchmark", "tabulate"]
_QUANTECON_NEEDS = ["sympy", "requests", "urllib3", "idna", "certifi", "charset_normalizer"]
_SCIKIT_LEARN_NEEDS = ["joblib", "narwhals", "threadpoolctl"]

#: Libraries written for Numba, which share a folder since they share much of what they need.
_NUMBA_LIBRARIES = [GALOIS, LIBROSA, PYNNDESCENT, RESAMPY, STUMPY]
_NUMBA_LIBRARIES += ["datashader==0.19.1", "sparse==0.19.3", "umap-learn==0.6.1"]
_NUMBA_LIBRARIES_NEED = f"""{SCIKIT_LEARN} audioread certifi cffi charset_normalizer colorcet
    contourpy cycler decorator fonttools idna kiwisolver lazy_loader matplotlib multipledispatch
    narwhals param pillow platformdirs polars polars-runtime-32 pooch pycparser pyct pyparsing
    requests soundfile soxr tqdm urllib3"""

_PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check"]
_FOLDER = Path(__file__).resolve().parent.parent / "build" / "conformance"


def chainer() -> Path:
    """Return a folder from which Chainer can be imported."""
    return _install(CHAINER, _CHAINER_NEEDS, ["--no-build-isolation", CHAINER])


def cupy() -> Path:
    """Return the folder of CuPy's unpacked wheel. Only its Python files are used."""
    return _install(CUPY, [CUPY])


def cython() -> Path:
    """Return the folder of Cython's unpacked wheel."""
    return _install(CYTHON, ["--only-binary", "cython", CYTHON])


def cython_sources() -> Path:
    """Return the folder of Cython's unpacked sdist, which alone has all its `.pxd` files."""
    folder = cython().with_name(f"{cython().name}-sdist")
    if not (folder / "setup.py").exists():
        _unpack_sdist(CYTHON, folder)
    return folder


def numba() -> Path:
    """Return the folder of Numba's unpacked wheel. Only its tests are used."""
    return _install(NUMBA, ["--only-binary", "numba", NUMBA])


def numba_libraries() -> Path:
    """Return a folder from which the libraries written for Numba can be imported."""
    return _install("numba-libraries", [*_NUMBA_LIBRARIES, *_NUMBA_LIBRARIES_NEED.split()])


def tests_of(requirement: str) -> Path:
    """Return the folder of a package's unpacked sdist, which alone has its tests."""
    folder = _FOLDER / f"{requirement.replace('==', '-')}-sdist"
    if not (folder / "PKG-INFO").exists():
        _unpack_sdist(requirement, folder)
    return folder


def records() -> Path:
    """Return the folder that keeps the outcomes of runs."""
    (folder := _FOLDER / "records").mkdir(parents=True, exist_ok=True)
    return folder


def numbagg() -> Path:
    """Return the folder of numbagg's unpacked sdist, which alone has its settings for pytest."""
    folder = _install(NUMBAGG, _NUMBAGG_NEEDS)
    if not (folder / "pyproject.toml").exists():
        _unpack_sdist(NUMBAGG, folder)
    return folder


def quantecon() -> Path:
    """Return a folder from which QuantEcon, with its tests, can be imported."""
    return _install(QUANTECON, [QUANTECON, *_QUANTECON_NEEDS])


def scikit_learn() -> Path:
    """Return the folder of scikit-learn's unpacked wheel, which has its Cython sources too."""
    return _install(SCIKIT_LEARN, [SCIKIT_LEARN, *_SCIKIT_LEARN_NEEDS])


def linked_copy(original: Path, suffix: str) -> Path:
    """Return a fresh copy of a package's folder. Replace its files, and do not write into them."""
    copy = original.with_name(f"{original.name}-{suffix}")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(original, copy, copy_function=os.link)
    return copy


def scikit_learn_sources(suffix: str) -> Path:
    """Return a fresh copy of scikit-learn, with the sources that its own build generates."""
    from Cython import Tempita

    copy = linked_copy(scikit_learn(), suffix)
    for template in copy.rglob("*.tp"):
        if not (expanded := template.with_suffix("")).exists():
            expanded.write_text(Tempita.sub(template.read_text()))
    (copy / "sklearn/utils/_blas_int.pxi").write_text("ctypedef int blas_int\n")
    return copy


def wheel(name: str, requirements: list[str]) -> Path:
    """Return a folder of this name from which these packages can be imported."""
    return _install(name, requirements)


def sdist(requirement: str) -> Path:
    """Return the folder of an unpacked sdist, without building it."""
    folder = _FOLDER / f"{requirement.replace('==', '-')}-sources"
    if not folder.exists():
        _FOLDER.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=_FOLDER) as scratch:
            # For its metadata pip would build a meson project whole. Without the project's build
            # tools that fails at once, and leaves the sources unpacked.
            options = ["--no-deps", "--no-build-isolation", "--no-clean", "--no-binary=:all:"]
            command = [*_PIP, "download", *options, f"--dest={scratch}", requirement]
            environment = os.environ | {"TMPDIR": scratch}
            done = subprocess.run(command, env=environment, capture_output=True, check=False)
            if not (found := list(Path(scratch).glob("pip-download-*/*/PKG-INFO"))):
                sys.exit(f"cannot download {requirement}:\n{done.stderr.decode()}")
            found[0].parent.rename(folder)
    return folder


def conda(specifications: list[str]) -> Path:
    """Return the prefix of an environment with these packages of conda-forge."""
    folder = _FOLDER / "-".join(["conda", *specifications]).replace("=", "-")
    if not (finished := folder / ".finished").exists():
        options = ["--quiet", "--yes", "--channel=conda-forge", f"--prefix={folder}"]
        subprocess.run(["micromamba", "create", *options, *specifications], check=True)
        finished.touch()
    return folder


def _unpack_sdist(requirement: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as downloads:
        options = ["--no-deps", "--no-binary", requirement.partition("==")[0], "--dest", downloads]
        subprocess.run([*_PIP, "download", "--quiet", *options, requirement], check=True)
        (sdist,) = Path(downloads).iterdir()
        with tarfile.open(sdist) as archive:
            archive.extractall(downloads, filter="data")
        unpacked = Path(downloads, requirement.replace("==", "-"))
        shutil.copytree(unpacked, folder, dirs_exist_ok=True)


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
