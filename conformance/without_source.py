"""`hotloop run -m conformance.without_source LIBRARY RUNS OUTPUT`: a task, with sources hidden.

Every function outside hotloop's prelude then goes through the decompiler. It prints how many did.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType
from typing import Any

from conformance import numba_tasks
from hotloop import _prelude
from hotloop._functions import source


def main() -> None:
    versions, hidden = source._versions, set()

    def of_the_prelude(code: CodeType, namespace: dict[str, Any]) -> Iterator[source.Version]:
        if namespace.get("__name__", "").startswith(_prelude.__name__):
            return versions(code, namespace)
        hidden.add(code)
        return iter(())

    source._versions = of_the_prelude
    numba_tasks.main(*sys.argv[1:])
    print(f"{sys.argv[1]}: {len(hidden)} functions were decompiled")
    if not hidden:
        sys.exit("no source was hidden")


if __name__ == "__main__":
    main()
