"""Writes a function of many array statements, to time its compilation."""

from __future__ import annotations

import linecache
import random
from collections.abc import Callable
from typing import Any

_STEPS = [
    "np.sqrt(np.abs({p})) + {a}",
    "np.where({p} > 0.5, {p}, {b} * 0.5)",
    "{p} / (1.0 + {c} * {c})",
    "np.exp(-{p} * {p})",
    "{p} - np.mean({a})",
]


def long_program(lines: int = 80) -> Callable[..., Any]:
    """It takes three matrices of one shape, and changes them. Its formulas all differ."""
    rng, names, body = random.Random(0), ["u", "v", "w"], []
    for k in range(lines // 4):
        a, b, c = (rng.choice(names[-5:]) for _ in range(3))
        weight, target, other = f"{rng.random():.3f}", rng.choice("uvw"), rng.choice("uvw")
        body += [
            f"p{k} = {a} * {weight} + {b} - {c}",
            f"q{k} = " + rng.choice(_STEPS).format(p=f"p{k}", a=a, b=b, c=c),
            f"d{k} = q{k}[2:, 1:-1] + q{k}[:-2, 1:-1] - {weight} * {other}[1:-1, 2:]",
            f"{target}[1:-1, 1:-1] += 0.01 * d{k}",
        ]
        names += [f"p{k}", f"q{k}"]
    source = ["import numpy as np\n", "def program(u, v, w):\n", *(f"    {it}\n" for it in body)]
    file, scope = "<long program>", dict[str, Any]()
    linecache.cache[file] = (0, None, source, file)
    exec(compile("".join(source), file, "exec"), scope)
    return scope["program"]  # type: ignore[no-any-return]
