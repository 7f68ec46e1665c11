"""The loops of `vectorize` and `guvectorize` that take or give `datetime64` or `timedelta64`.

A launch knows only numbers. So each such loop is a ufunc of its own over the times' counts as
`int64`, whose code is compiled for the times. A call converts its arguments to the loop's units,
and views its results as times.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from hotloop import _hotloop, types
from hotloop._kernel import Arguments, Keywords
from hotloop._vectorize import Generalized, OfFunction, Vectorized, has_times, is_time

#: For Python's numbers, the kinds of dtype that take them.
_WEAK_KINDS = {int: "iufcm", float: "fc", complex: "c"}


def _element(described: Any) -> Any:
    return described.dtype if isinstance(described, types.Array) else described


def _stored(described: Any) -> Any:
    if not is_time(described):
        return described
    return described.copy(dtype=types.int64) if isinstance(described, types.Array) else types.int64


def _fits(value: Any, described: types.Type) -> bool:
    dtype = types.as_dtype(_element(described))
    if type(value) in _WEAK_KINDS:
        return dtype.kind in _WEAK_KINDS[type(value)]
    return bool(np.can_cast(np.asarray(value).dtype, dtype))


class TimeLoop:
    """`signature` has the loop's own types. That of a lazy `guvectorize` has only its elements'."""

    def __init__(self, ufunc: OfFunction, signature: types.Signature) -> None:
        is_generalised, is_lazy = ufunc.signature is not None, not ufunc._body.signatures
        result = signature.return_type
        if result is None and not is_generalised:
            result = _hotloop.infer(ufunc._body, signature)
        described = signature.args if is_generalised else (*signature.args, result)
        self.elements = [_element(it) for it in described]
        stored = types.Signature(_stored(result), map(_stored, signature.args))
        over_counts = [] if is_lazy and is_generalised else [stored], self.elements
        body, target, _, layout, writable = ufunc._recipe[1]
        cls = Generalized if is_generalised else Vectorized
        self.counting: Any = cls(body, target, None, layout, writable, over_counts)
        if ufunc._is_optimized:
            self.counting.optimize()

    def counts(self, operand: int, value: Any) -> Any:
        """Return what the launch takes for an operand."""
        if value is None or not is_time(self.elements[operand]):
            return value
        dtype = types.as_dtype(self.elements[operand])
        if operand < self.counting.nin:
            return np.asarray(value).astype(dtype, copy=False).view(np.int64)
        if not isinstance(value, np.ndarray) or value.dtype != dtype:
            raise TypeError(f"{self.counting.name}: this output must be an array of {dtype}")
        return value.view(np.int64)

    def times(self, operand: int, counts: Any, given: Any) -> Any:
        """Return an output as the caller sees it."""
        if given is not None or not is_time(self.elements[operand]):
            return counts if given is None else given
        return counts.view(types.as_dtype(self.elements[operand]))

    def over_counts(self, args: Arguments, kwargs: Keywords) -> tuple[Arguments, Keywords]:
        """Return a call as the launch takes it."""
        nin, outputs = self.counting.nin, _outputs(self.counting, args, kwargs)
        operands = tuple(self.counts(*pair) for pair in enumerate((*args[:nin], *outputs)))
        return operands[:nin], kwargs | {"out": operands[nin:]}

    def launch(self, args: Arguments, kwargs: Keywords) -> Any:
        nin, outputs = self.counting.nin, _outputs(self.counting, args, kwargs)
        counts = self.counting._launch(*self.over_counts(args, kwargs))
        if len(outputs) == 1:
            return self.times(nin, counts, outputs[0])
        return (
            tuple(self.times(nin + at, counts[at], out) for at, out in enumerate(outputs)) or None
        )

    def run_method(self, method: str, inputs: Arguments, keywords: Keywords) -> Any:
        """Run `reduce`, `accumulate`, `reduceat` or `at`."""
        if method == "at":
            target, indices, *others = inputs
            counts = self.counts(self.counting.nin, target)
            if self.elements[0] != self.elements[-1]:
                raise TypeError(f"{self.counting.name}.at of times must keep their dtype")
            return self.counting.at(counts, indices, *(self.counts(1, it) for it in others))
        if len(set(self.elements)) > 1 or keywords.get("dtype") is not None:
            raise TypeError(f"{self.counting.name}.{method} of times must keep their dtype")
        out, keywords = keywords.get("out"), dict(keywords)
        if keywords.get("initial", ...) is not ...:
            keywords["initial"] = self.counts(0, keywords["initial"])
        out = out[0] if isinstance(out, tuple) else out
        keywords["out"] = self.counts(2, out)
        counts = getattr(self.counting, method)(self.counts(0, inputs[0]), *inputs[1:], **keywords)
        return self.times(2, counts, out)


def _outputs(ufunc: Any, args: Arguments, kwargs: Keywords) -> Arguments:
    out = kwargs.get("out")
    given = args[ufunc.nin :] if out is None else out if isinstance(out, tuple) else (out,)
    return (*given, *[None] * (ufunc.nout - len(given)))


def dtypes_of_loops(ufunc: OfFunction) -> list[list[Any]]:
    """Return those of each loop over times: those declared, or else those met so far."""
    known = ufunc._time_loops
    declared = [
        known.get(it) or TimeLoop(ufunc, it) for it in ufunc._body.signatures if has_times(it)
    ]
    return [[types.as_dtype(it) for it in loop.elements] for loop in declared or known.values()]


def loop_for(ufunc: OfFunction, args: Arguments, kwargs: Keywords) -> TimeLoop | None:
    """Return the loop of a call, or None if that has only numbers or is wrong in another way."""
    inputs, outputs = args[: ufunc.nin], _outputs(ufunc, args, kwargs)
    if len(inputs) < ufunc.nin or len(outputs) > ufunc.nout:
        return None
    if declared := ufunc._body.signatures:
        fitting = (it for it in declared if all(map(_fits, inputs, it.args)))
        if (signature := next(fitting, None)) is None:
            given = ", ".join(str(np.asarray(value).dtype) for value in inputs)
            raise TypeError(f"{ufunc.name}: no loop takes ({given}); the loops are {declared}")
    else:
        values = inputs if ufunc.signature is None else (*inputs, *outputs)
        if any(value is None for value in values):
            raise TypeError(f"{ufunc.name} has no signatures, so its outputs must be given")
        dtypes = (np.asarray(value).dtype.newbyteorder("=") for value in values)
        signature = types.Signature(None, map(types.from_dtype, dtypes))
    if not has_times(signature):
        return None
    loops = ufunc._time_loops
    if signature not in loops:
        loops[signature] = TimeLoop(ufunc, signature)
    return loops[signature]
