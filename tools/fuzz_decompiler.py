"""Decompiles generated functions, and checks that each text behaves as its original does.

Any supported Python can run this, with nothing installed. A function is called with several
arguments, and all that it returns, raises, yields and passes to `log` must be the same. The exit
status is 1 if a text behaves differently, or if more than one function in 40 is refused.
"""

from __future__ import annotations

import argparse
import ast
import random
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import GeneratorType, ModuleType
from typing import Any

WRONG = "the text behaves differently"
_MOST_REFUSED = 1 / 40
_VARIABLES = "abcd"
_CONSTANTS = [
    *("0", "1", "2", "7", "-1", "-3", "300", "2.5", "-0.0", "1e999", "True", "None", "-2j", "'s'"),
]
_OPERATORS = ["+", "-", "*", "//", "%", "&", "|", "^", "/"]
_COMPARISONS = ["<", "<=", "==", "!=", ">", ">="]


def load_decompiler() -> Any:
    """Import the decompiler from this checkout, without the extension if that is not loaded."""
    for name in "hotloop", "hotloop._functions":
        if name not in sys.modules:
            package = sys.modules[name] = ModuleType(name)
            package.__path__ = [str(Path(__file__).parents[1].joinpath("python", *name.split(".")))]
    from hotloop._functions import decompiler

    return decompiler


class Writer:
    """Writes one random function `f(a, b, c)`, which has a list `s` and an object `o`."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._yields = seed % 5 == 0
        self._binds = True

    def function(self) -> str:
        body = ["d, s, o = 1, [3, 0, 2, 1], Box()", *self._block(3, False), "log(a, b, c, d, s)"]
        return "\n".join(["def f(a, b, c):", *_indented(body[: self._random.choice([-1, None])])])

    def _fill(self, templates: list[str], depth: int) -> str:
        """In a template, each capital letter that stands alone is replaced by something random."""
        pick = self._random.choice
        parts: dict[str, Callable[[], str]] = {
            "E": lambda: self._expression(depth),
            "I": lambda: self._inner_expression(depth),
            "V": lambda: pick(_VARIABLES),
            "T": lambda: self._fill(["V", "V", "V", "s[E % 2]", "o.x"], 0),
            "K": lambda: pick(_CONSTANTS),
            "O": lambda: pick(_OPERATORS),
            "C": lambda: pick(_COMPARISONS),
        }
        return re.sub(r"\b[A-Z]\b", lambda letter: parts[letter[0]](), pick(templates))

    def _inner_expression(self, depth: int) -> str:
        """One for a scope of its own, where `:=` and `yield` would not be allowed."""
        outer, self._binds = self._binds, False
        text = self._expression(depth)
        self._binds = outer
        return text

    def _expression(self, depth: int) -> str:
        if depth <= 0 or self._random.random() < 0.25:
            return self._fill(["V", "V", "V", "log(V)", "o.x", "s[1]"], 0)
        templates = [
            *("(E O E)", "(E O K)", "(-E)", "(not E)", "(E C E)", "(E C E C E)", "(E C K C E C E)"),
            *("(E and E)", "(E or E)", "(E and E)", "(E or E)", "(E and E or E)", "log(E or K)"),
            *("(E if E else E)", "(E if E else K)", "(E is None)", "(E is not None)"),
            *("(E in (1, 2))", "(E not in s)", "(E in {0, 1, 2})", "len(s[E % 2:])", "s[::-1][0]"),
            *("log(E, k=E)", "log(*s, E)", "log(E, **{'k': E}, j=K)", "log(*(E, E))", "log(K)"),
            *("len([E, *s])", "len({E: E, 9: K})", "len({E, E})", "len([1, 2, 3])", "(E, K)[0]"),
            *("len(f'{V!r:>{3}}-{V}')", "(lambda x, y=I: x O I)(E)", "(lambda: I)()"),
            *("sum([I for x in s if I])", "sum(x O I for x in s)", "any(I for V in s if I if I)"),
            *("len({x: I for x in s for y in [I] for z in s if I})", "len({I for V in (I, I)})"),
            *(["(V := E)"] if self._binds else []),
            *(["((yield E) or 0)"] if self._binds and self._yields else []),
        ]
        text = self._fill(templates, depth - 1)
        # Python lays out code by its lines.
        return f"(\n{text})" if self._random.random() < 0.05 else text

    def _block(self, depth: int, in_loop: bool, may_jump: bool = True) -> list[str]:
        count = self._random.choice([1, 1, 2, 2, 3])
        lines = [line for _ in range(count) for line in self._statement(depth, in_loop, may_jump)]
        if may_jump and depth < 3 and self._random.random() < 0.3:
            jumps = ["return E", "return K", "return", "raise ValueError(E)"]
            lines.append(self._fill(jumps + ["break", "continue"] * 3 * in_loop, 2))
        return lines

    def _statement(self, depth: int, in_loop: bool, may_jump: bool) -> list[str]:
        def clause(header: str, chance: float = 1, loops: bool = in_loop) -> list[str]:
            if self._random.random() >= chance:
                return []
            block = self._block(depth - 1, loops, may_jump and header != "finally:")
            return [self._fill([header], 2), *_indented(block)]

        pick = self._random.choice
        match self._random.randrange(14) if depth else None:
            case 0 | 1 | 2:
                return clause("if E:") + clause("elif E:", 0.3) + clause("else:", 0.4)
            case 3 | 4:
                headers = [
                    "for T in range(3):",
                    "for V, (V, *e) in [(E, s)] * 2:",
                    "for _ in s[:]:",
                ]
                return clause(pick(headers), loops=True) + clause("else:", 0.2)
            case 5:
                header, *body = clause(pick(["while E:", "while 1:"][: 1 + may_jump]), loops=True)
                return [header, "    spend()", *body, *clause("else:", 0.2)]
            case 6:
                lines = clause("try:") + clause("except ValueError as error:", 0.4)
                lines += clause(pick(["except:", "except (TypeError, ArithmeticError):"]))
                return lines + clause("else:", 0.3) + clause("finally:", 0.3)
            case 7:
                return clause("try:") + clause("finally:")
            case 8:
                return clause(pick(["with o:", "with o as T, Box():"]))
            case 9 if self._binds:
                self._binds = False
                inner = ["nonlocal d", *self._block(depth - 1, False)]
                self._binds = True
                header = self._fill(["def g(a, b=I, *e, c=K):", "def g(a: int, b=2, c=3) -> s:"], 1)
                call = self._fill(["log(g(E))"], 1)
                return [*pick([[], ["@keep"]]), header, *_indented(inner), call]
        templates = [
            *("T = E", "T = E", "T O= E", "T O= E", "log(E)", "E", "pass", "T = T = E"),
            *("T, T = E, E", "T, T, T = E, E, E", "V, _, _ = E, K, E", "V, _, _, *e = s"),
            *("s[V % 2:2] += []", "assert E", "assert E, E", "e = K; del e", "o.y = s; del o.y"),
            *(["yield E", "yield from s[:E % 2]"] if self._binds and self._yields else []),
        ]
        return [self._fill(templates, 3)]


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


class _Spent(BaseException):
    """Ends a `while` loop that has run for long enough."""


def behaviour(text: str, arguments: tuple[int, ...]) -> list[str]:
    """Return all that can be seen of a call."""
    seen: list[str] = []
    fuel = iter(range(12))

    def log(*values: Any, **named: Any) -> Any:
        seen.append(repr((values, named)))
        return values[0]

    def spend() -> None:
        if next(fuel, None) is None:
            raise _Spent

    class Box:
        x = 2

        def __enter__(self) -> int:
            seen.append("enter")
            return 1

        def __exit__(self, kind: Any, *_: Any) -> bool:
            seen.append(f"exit {kind}")
            return kind is ValueError

    scope: dict[str, Any] = {"log": log, "spend": spend, "Box": Box, "keep": lambda g: g}
    exec(text, scope)
    try:
        result = scope["f"](*arguments)
        log(list(result) if isinstance(result, GeneratorType) else result)
    except (Exception, _Spent) as error:
        seen.append(type(error).__name__)
    return seen.copy()


def fault(text: str, has_places: bool) -> str | None:
    """Return why the function is refused, or `WRONG` if its recovered text behaves differently."""
    decompiler, scope = load_decompiler(), {}  # type: ignore[var-annotated]
    with warnings.catch_warnings(action="ignore"):
        exec(compile(text if has_places else _without_places(text), "<f>", "exec"), scope)
        try:
            recovered = decompiler.decompile(scope["f"].__code__).text
        except decompiler.Unrecoverable as error:
            return f"{error} {error.__cause__ or ''}".strip()
        calls = [(0, 1, 2), (3, 0, 1), (2, 2, 0), (0, 0, 0)]
        return (
            WRONG if any(behaviour(text, it) != behaviour(recovered, it) for it in calls) else None
        )


def faults(seeds: range) -> Iterator[tuple[int, str]]:
    for seed in seeds:
        if found := fault(Writer(seed).function(), _has_places(seed)):
            yield seed, found


def _has_places(seed: int) -> bool:
    """Some functions have no columns or lines to go by, like a tree that a tool has made."""
    return seed % 4 != 3


def shrunk(text: str, still_fails: Callable[[str], Any]) -> str:
    """Return a smaller function that fails too, by putting parts of nodes in their places."""
    tree: Any = ast.parse(text).body[0]

    def is_smaller() -> bool:
        try:
            return bool(still_fails(ast.unparse(tree)))
        except SyntaxError:
            return False

    def shrink_block(block: list[Any]) -> None:
        for position in reversed(range(len(block))):
            whole = block.copy()
            parts: list[Any] = [getattr(block[position], it, None) for it in ("body", "orelse")]
            for inner in [list[Any](), *parts]:
                if inner is not None and "spend()" not in map(
                    ast.unparse, [whole[position], *inner]
                ):
                    block[position : position + 1] = inner
                    if is_smaller():
                        break
                    block[:] = whole

    def shrink_expression(node: Any, put: Callable[[Any], None]) -> None:
        if isinstance(node, ast.expr) and not isinstance(node, ast.Name):
            parts = [it for it in ast.iter_child_nodes(node) if isinstance(it, ast.expr)]
            for smaller in ast.Name("a"), *parts:
                put(smaller)
                if is_smaller():
                    return shrink_expression(smaller, put)
            put(node)

    for _ in range(2):
        pending = [tree]
        for node in pending:
            for name, value in ast.iter_fields(node):
                if isinstance(value, list) and value and isinstance(value[0], ast.stmt):
                    shrink_block(value)
                elif isinstance(value, list):
                    for position, item in enumerate(value):
                        shrink_expression(item, partial(value.__setitem__, position))
                elif ast.unparse(node) != "spend()":
                    shrink_expression(value, partial(setattr, node, name))
            pending += [it for it in ast.iter_child_nodes(node) if ast.unparse(it) != "spend()"]
    return ast.unparse(tree)


def _without_places(text: str) -> ast.Module:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        for name in node._attributes:
            setattr(node, name, 1)
    return tree


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--shrink", action="store_true", help="print a small form of each failure")
    options = parser.parse_args()
    refused = wrong = 0
    for seed, found in faults(range(options.seed, options.seed + options.count)):
        refused, wrong = refused + (found != WRONG), wrong + (found == WRONG)
        print(f"seed {seed}: {found}", flush=True)
        if options.shrink:
            print(shrunk(Writer(seed).function(), partial(fault, has_places=_has_places(seed))))
    print(f"{options.count} functions, {refused} refused, {wrong} wrong")
    return int(wrong > 0 or refused > _MOST_REFUSED * options.count)


if __name__ == "__main__":
    sys.exit(main())
