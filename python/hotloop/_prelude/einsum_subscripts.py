"""What the subscripts of `np.einsum` mean. These functions run in the interpreter, while compiling.

A *label* is a number that stands for a letter, or for one of the axes under an ellipsis.
"""

from __future__ import annotations

from collections import Counter
from itertools import chain, combinations

from hotloop._hotloop import CompileError

Labels = tuple[int, ...]


def _labels(term: str, hidden: int) -> Labels:
    """The axes under an ellipsis count back from -1, so that they line up as in broadcasting."""
    before, ellipsis, after = term.partition("...")
    for letter in before + after:
        if not (letter.isascii() and letter.isalpha()):
            raise CompileError(f"{letter!r} is not a subscript of einsum; use letters and '...'")
    return (*map(ord, before), *range(-hidden if ellipsis else 0, 0), *map(ord, after))


def parse(subscripts: str, ndims: tuple[int, ...]) -> tuple[tuple[Labels, ...], Labels]:
    """Return the labels of the axes of each operand, and those of the result."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    if len(terms := left.split(",")) != len(ndims):
        raise CompileError(f"the subscripts are for {len(terms)} operands, not for {len(ndims)}")
    inputs = tuple(_labels(it, n - len(it.replace("...", ""))) for it, n in zip(terms, ndims))
    for term, labels, ndim in zip(terms, inputs, ndims):
        if len(labels) != ndim:
            raise CompileError(f"the subscripts {term!r} do not fit an array of {ndim} dimensions")
    counts = Counter(chain(*inputs))
    if not arrow:
        return inputs, tuple(sorted(it for it in counts if it < 0 or counts[it] == 1))
    hidden = sum(label < 0 for label in counts)
    output = _labels(right, hidden)
    if hidden and "..." not in right:
        raise CompileError("an operand has axes under '...', so the output needs '...' too")
    if len(set(output)) != len(output) or not counts.keys() >= set(output):
        raise CompileError("each subscript of the output must be in an operand, and not repeat")
    return inputs, output


def numbered(inputs: tuple[Labels, ...], order: Labels) -> tuple[Labels, ...]:
    """Replace each label by its position in `order`."""
    return tuple(tuple(map(order.index, labels)) for labels in inputs)


def is_view(inputs: tuple[Labels, ...], output: Labels) -> bool:
    return len(inputs) == 1 and set(inputs[0]) == set(output)


def loop_order(inputs: tuple[Labels, ...], output: Labels) -> Labels:
    """Return the labels from the outermost loop to the innermost, of which there is at least one.

    The innermost walks the last axis of as many arrays as it can. Layouts play no part, so they
    cannot change the order of a sum.
    """
    order = dict.fromkeys(chain(output, *inputs)) or {0: None}
    votes = Counter([*output[-1:], *(labels[-1] for labels in inputs * 2 if labels)])
    inner = max(reversed(order), key=votes.__getitem__)
    return (*(label for label in order if label != inner), inner)


def next_pair(inputs: tuple[Labels, ...], output: Labels) -> tuple[Labels, Labels, Labels]:
    """Choose the two operands whose product has the fewest axes, after sums that can be done.

    Returns their positions, those of the others, and the labels of their product.
    """
    choices = []
    for pair in combinations(range(len(inputs)), 2):
        others = tuple(k for k in range(len(inputs)) if k not in pair)
        needed = {*output, *chain(*(inputs[k] for k in others))}
        own = dict.fromkeys(inputs[pair[0]] + inputs[pair[1]])
        choices.append((pair, others, tuple(label for label in own if label in needed)))
    return min(choices, key=lambda choice: len(choice[2]))


def as_matrices(inputs: tuple[Labels, ...], output: Labels) -> tuple[Labels, ...] | None:
    """If it is a stack of matrix products, return the labels of the stack, of the rows, of the
    sum and of the columns."""
    left, right = (dict.fromkeys(labels) for labels in inputs)
    stack = tuple(it for it in output if it in left and it in right)
    rows = tuple(it for it in left if it not in right)
    summed = tuple(it for it in left if it in right and it not in output)
    columns = tuple(it for it in right if it not in left)
    is_product = rows and summed and columns and {*rows, *columns} <= set(output)
    return (stack, rows, summed, columns) if is_product else None
