"""The library's functions agree with NumPy and the interpreter on the lines in cases/."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from prelude_cases import check

from hotloop._prelude.index import NAMES_BY_MODULE

HERE = Path(__file__).parent
CASES = {
    f"{path.stem}:{number}": line
    for path in sorted(HERE.glob("cases/*.txt"))
    for number, line in enumerate(path.read_text().splitlines(), 1)
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_case(case):
    if absent := [name for name in re.findall(r"np\.(\w+)", case) if not hasattr(np, name)]:
        pytest.skip(f"this NumPy has no {absent[0]}")
    check(case)


def test_every_name_is_in_some_test():
    texts = [*CASES.values(), *(path.read_text() for path in HERE.parent.rglob("test_*.py"))]
    words = set(re.findall(r"\w+", " ".join(texts)))
    members = {name.rpartition(".")[2] for names in NAMES_BY_MODULE.values() for name in names}
    assert {member for member in members - words if not member.startswith("_")} == set()


def test_the_index_and_the_manual_list_every_name():
    tool = HERE.parents[1] / "tools" / "prelude_index.py"
    assert subprocess.run([sys.executable, tool, "--check"], check=False).returncode == 0
