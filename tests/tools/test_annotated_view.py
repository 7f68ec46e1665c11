"""The annotated view marks each line by what it became, and keeps source text as text."""

import subprocess
import sys
from html.parser import HTMLParser

import numpy as np

import hotloop as hl


class Page(HTMLParser):
    """For each line of source text, its marks and its assembly."""

    def __init__(self, html):
        super().__init__()
        self.marks, self.assembly, self.tags, self._inside = {}, {}, set(), None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self._inside = tag if tag == "pre" else dict(attributes).get("class")

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "text":
            self._line = data.strip()
            self.marks[self._line] = set()
        elif self._inside == "pre" and self.marks:
            self.assembly[self._line] = data
        elif self.marks and (self._inside or "").startswith("mark "):
            self.marks[self._line].add(data.partition(":")[0])


@hl.njit
def smooth(a):
    out = np.empty(len(a))
    for i in range(len(a)):
        out[i] = np.sqrt(a[i]) * 3
    for j in range(1, len(a)):
        out[j] += out[j - 1] * 0.5
    return out


def test_a_function_shows_only_itself_with_lanes_allocation_and_scalar_loops():
    explanation = smooth.explain(np.ones(10))
    page = Page(explanation.html)
    assert next(iter(page.marks)) == "def smooth(a):"
    assert len(page.marks) <= 7
    assert page.marks["out = np.empty(len(a))"] == {"allocates"}
    assert page.marks["out[i] = np.sqrt(a[i]) * 3"] == {"lanes", "threads"}
    assert page.marks["for j in range(1, len(a)):"] == {"scalar"}
    assert page.marks["out[j] += out[j - 1] * 0.5"] == set()
    assert [line for line, code in page.assembly.items() if "sqrt" in code] == [
        "out[i] = np.sqrt(a[i]) * 3"
    ]
    assert Page(explanation._repr_html_()).marks == page.marks


def test_a_snippet_has_assembly_under_its_lines():
    body = "T root = sqrt(x);\n// <script>alert(1)</script>\ny = root * 3;"
    kernel = hl.ElementwiseKernel("T x", "T y", body, "roots")
    page = Page(kernel.explain(np.ones(100)).html)
    assert page.marks["T root = sqrt(x);"] == {"lanes"}
    assert "sqrt" in page.assembly["T root = sqrt(x);"]
    assert "// <script>alert(1)</script>" in page.marks
    assert "script" not in page.tags


MODULE = """\
from cython.parallel import prange

def scale(double[::1] a, label):
    cdef Py_ssize_t i
    for i in prange(a.shape[0], nogil=True):
        a[i] *= 2
    return f"<b>{label}</b> é"
"""


def build(folder):
    command = [sys.executable, "-m", "hotloop", "build", "-a", "--tier=baseline", "scaling.pyx"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_a_build_writes_the_whole_module_and_spares_a_page_of_the_users(tmp_path):
    (tmp_path / "scaling.pyx").write_text(MODULE, encoding="utf-8")
    assert [build(tmp_path).returncode for _ in range(2)] == [0, 0]
    page = Page((tmp_path / "scaling.html").read_text(encoding="utf-8"))
    assert list(page.marks) == [line.strip() for line in MODULE.splitlines() if line]
    assert page.marks["a[i] *= 2"] == {"lanes", "threads"}
    assert page.marks['return f"<b>{label}</b> é"'] == {"objects"}
    assert "b" not in page.tags

    (tmp_path / "scaling.html").write_text("my notes")
    assert "scaling.html was not written by hotloop" in build(tmp_path).stderr
    assert (tmp_path / "scaling.html").read_text() == "my notes"
