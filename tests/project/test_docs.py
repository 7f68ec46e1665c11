"""The manual: its examples run, its links lead somewhere, and it names the whole API."""

import importlib
import os
import pkgutil
import re
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest

import hotloop as hl
from hotloop._cuda.explain import CudaExplanation

ROOT = Path(__file__).parents[2]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]


def run(*arguments):
    """With no compiler, or anything else, on PATH."""
    command = [sys.executable, "-Werror", *arguments]
    done = subprocess.run(command, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_examples():
    pages = [page for page in PAGES if "```python" in page.read_text() and page.name != "gpu.md"]
    printed = run(ROOT / "tools" / "run_examples.py", *pages)
    assert {"999", "2.0", "an index must be an integer, not float64"} <= set(printed.splitlines())


def test_the_index_lists_every_page():
    listed = re.findall(r"\| \[.*\]\((\w+\.md)\)", (ROOT / "docs" / "README.md").read_text())
    assert {*listed, "README.md"} == {page.name for page in MANUAL}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


def documented(heading):
    """The names in code in a section of the reference."""
    section = (ROOT / "docs" / "api.md").read_text().partition(f"\n## {heading}\n")[2]
    return set(re.findall(r"`(\w+)[`(]", section.partition("\n## ")[0]))


def public(value):
    return {name for name in dir(value) if not name.startswith("_")} - {"annotations"}


def test_the_reference_has_every_public_name():
    borrowed = set()
    for found in pkgutil.iter_modules(hl.__path__):
        if not found.name.startswith("_"):
            module = importlib.import_module(f"hotloop.{found.name}")
            names = set(getattr(module, "__all__", public(module)))
            assert names <= documented(module.__name__)
            borrowed |= names if found.name in ("errors", "types") else set()
    assert public(hl) - borrowed <= documented("hotloop")


def test_the_reference_has_every_public_attribute():
    objects = [
        kernel := hl.ElementwiseKernel("T x", "T y", "y = x"),
        kernel.explain(np.ones(1)),
        CudaExplanation("", "", "", b""),
        hl.ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0"),
        hl.create_ufunc("same", ["d->d"], "out0 = in0"),
        hl.RawKernel("", "empty"),
        *(make(lambda x: x) for make in [hl.njit, hl.vectorize, hl.cfunc("f8(f8)")]),
        hl.guvectorize("(n)->()")(lambda x, out: None),
    ]
    assert set().union(*map(public, objects)) <= documented("Kernels and functions")


def test_the_demo():
    printed = run(ROOT / "examples" / "demo.py", "1000")
    assert float(re.search(r"difference in price: (\S+)", printed)[1]) < 1e-12


def test_the_picture(tmp_path):
    run(ROOT / "examples" / "mandelbrot.py", tmp_path / "set.png", "--width", "60")
    data = (tmp_path / "set.png").read_bytes()
    assert struct.unpack(">II", data[16:24]) == (60, 40)
    rows = np.frombuffer(zlib.decompress(data.partition(b"IDAT")[2]), "u1").reshape(40, -1)
    pixels = rows[:, 1:].reshape(40, 60, 3)
    assert (pixels == pixels[::-1]).all()
    assert not pixels[20, 40].any()
    assert pixels[0, 0].any()


def test_the_package(tmp_path):
    package = ROOT / "examples" / "package" / "islands"
    run("-m", "hotloop", "build", package, "-o", tmp_path, "--tier", "baseline")
    script = f"import sys; sys.path.append({str(tmp_path)!r})\n"
    printed = run("-c", script + (package / "__main__.py").read_text())
    assert "agrees with a flood fill" in printed
