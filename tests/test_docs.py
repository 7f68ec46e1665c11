"""The Python examples in the manual run, each page's in one namespace."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/functions.md",
        "docs/numba.md",
        "docs/kernels.md",
        "docs/ufuncs.md",
        "docs/ecosystem.md",
    ],
)
def test_examples(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    (script := tmp_path / "examples.py").write_text("\n".join(blocks))
    runpy.run_path(str(script))


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/(\w+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
