"""What importing the package sets up. It starts no thread and no process."""

import os
import sys
import time

from hotloop import _hotloop, _threadpoolctl

#: A source file that changed after this may not be what Python loaded. File times lag a little.
IMPORTED_AT_NS = time.time_ns() - 20_000_000


def configure() -> None:
    # The optimiser ignores the environment and `site`, so it is told where to find llvmlite.
    script = os.path.join(os.path.dirname(__file__), "_optimizer.py")
    folders = [folder for folder in sys.path if isinstance(folder, str) and os.path.isabs(folder)]
    # A frozen application's executable would start the application again.
    python = "" if getattr(sys, "frozen", False) else sys.executable or ""
    _hotloop.configure_optimizer(python, ["-I", "-S", script, *folders])
    _threadpoolctl.register_on_import()
