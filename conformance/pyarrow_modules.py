"""`python -m conformance.pyarrow_modules [TEST_FILE...]`: all of PyArrow's modules, which are C++.

They are built from the sources in its wheel, against the headers and the libraries there, with no
file edited. PyArrow's own tests then run with them and with the shipped binaries. The exit status
is 1 if a module does not build, or if fewer than 98% of the tests that pass with those pass.
"""

from __future__ import annotations

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from conformance import packages
from conformance.cython_projects import compare, run_tests

PYARROW = "pyarrow==27.0.0"
_TARGET = 0.98

#: Arrow's libraries open their own connections, which no plugin of pytest can refuse.
_NETWORK_MARKS = ["s3", "gcs", "azure", "hdfs", "flight", "sockets"]
#: These tests run a debugger, and Cython with a C++ compiler.
_TOOL_MARKS = ["gdb", "cython"]
#: Tests of remote file systems that have no mark.
_NETWORK_WORDS = ["huggingface", "hugginface", "fsspec_uri", "test_flight"]


def wheel() -> Path:
    return packages.wheel(PYARROW, [PYARROW])


def binaries(site: Path) -> dict[str, Path]:
    """The shipped binary of each module, by its name within the package."""
    return {it.name.partition(".")[0]: it for it in sorted(site.glob("pyarrow/*.cpython-*.so"))}


def libraries(site: Path) -> list[Path]:
    """Arrow's shared libraries, from `site`, under the names that are their sonames."""
    versioned = (it for it in site.glob("pyarrow/lib*.so.*") if len(it.suffixes) == 2)
    return sorted(it.relative_to(site) for it in versioned)


def command(site: Path, names: Sequence[str], tier: str) -> list[str]:
    """What builds these modules in place when it runs in `site`, with PyArrow's own settings."""
    flags = ["--cplus", "-Xembedsignature=True", "-Ipyarrow/include", "-c=-std=c++20"]
    flags += [f"--tier={tier}", *(f"-S{it}" for it in libraries(site))]
    sources = [f"pyarrow/{name}.pyx" for name in names]
    return [sys.executable, "-m", "hotloop", "build", *flags, *sources]


def build(site: Path, names: Sequence[str], tier: str) -> list[str]:
    """Put hotloop's builds in the place of these modules, and return those that do not build."""
    shipped = binaries(site)
    for name in names:
        shipped[name].unlink()
    subprocess.run(command(site, names, tier), cwd=site, check=False)
    return [name for name in names if not (site / f"pyarrow/{name}.hotloop").exists()]


def _selection(files: Sequence[str]) -> list[str]:
    marks, words = " or ".join([*_NETWORK_MARKS, *_TOOL_MARKS]), " or ".join(_NETWORK_WORDS)
    paths = [f"pyarrow/tests/{it}" for it in files or [""]]
    return [
        "-m",
        f"not ({marks})",
        "-k",
        f"not ({words})",
        "--continue-on-collection-errors",
        *paths,
    ]


def main() -> int:
    parser = argparse.ArgumentParser("python -m conformance.pyarrow_modules", description=__doc__)
    parser.add_argument("files", nargs="*", metavar="TEST_FILE", help="such as test_array.py")
    parser.add_argument("--tier", choices=["baseline", "optimized"], default="optimized")
    options = parser.parse_args()
    shipped, start = wheel(), time.perf_counter()
    site, names = packages.linked_copy(shipped, "hotloop"), [*binaries(shipped)]
    failed = build(site, names, options.tier)
    count, seconds = len(names) - len(failed), time.perf_counter() - start
    print(f"{PYARROW}: {count} of {len(names)} modules built in {seconds:.0f} s", flush=True)
    if failed:
        return 1
    theirs, ours = (run_tests(it, _selection(options.files)) for it in (shipped, site))
    return int(not compare(theirs, ours, _TARGET))


if __name__ == "__main__":
    sys.exit(main())
