"""Usage: python tools/run_examples.py PAGE...

Runs the examples of Markdown pages as a reader would, each page's in an empty folder. Its Python
blocks are one script, a Cython block is the file that its first line names, and of its shell blocks
the lines that start with `hotloop` or `python -c` run. It needs only the standard library.
"""

from __future__ import annotations

import os
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path


def blocks(text: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def run(page: Path) -> None:
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for block in blocks(text, "cython"):
            if named := re.match(r"# (\w+\.p[xy][dx])\n", block):
                Path(named[1]).write_text(block, encoding="utf-8")
        for line in "".join(blocks(text, "sh")).splitlines():
            if line.startswith(("hotloop ", "python -c ")):
                program, *arguments = shlex.split(line, comments=True)
                module = ["-m", "hotloop"] if program == "hotloop" else []
                subprocess.run([sys.executable, *module, *arguments], check=True)
        script = Path(folder, page.stem.lower() + "_examples.py")
        script.write_text("\n".join(blocks(text, "python")), encoding="utf-8")
        sys.path.insert(0, folder)
        runpy.run_path(os.fspath(script))
        sys.path.remove(folder)


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        run(Path(argument))
