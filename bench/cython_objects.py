"""Code on Python objects, written with Cython's declarations and stripped of them for CPython."""

from __future__ import annotations

import re

TYPED = """
import math

class Point:
    def __init__(self, x, y):
        self.x = x
        self.y = y

    def first(self):
        return self.x

def twice(value):
    return value + value

def count_untyped(words):
    counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    return counts

def count(list words):
    cdef dict counts = {}
    for word in words:
        counts[word] = counts.get(word, 0) + 1
    return counts

def invert(dict table):
    cdef dict inverse = {}
    for key, value in table.items():
        if value not in inverse:
            inverse[value] = key
    return inverse

def descents(list numbers):
    cdef list found = []
    previous = numbers[0]
    for number in numbers:
        if numbers[number] < previous:
            found.append(previous - number)
        previous = number
    return found

def move(list points):
    for point in points:
        point.x, point.y = point.y, point.x + point.y - point.y
    return len(points)

def clean(list words):
    return [word.strip().upper() for word in words if not word.startswith("1")]

def describe(list words):
    cdef str text = ""
    for word in words:
        text += f"<{word}:{len(word)}>"
    return text

def measure(list numbers):
    return [math.sqrt(abs(number)) for number in numbers if isinstance(number, int)]

def call_functions(list numbers):
    return [twice(number) for number in numbers]

def call_methods(list points):
    return [point.first() for point in points]

def catch(list words, dict table):
    cdef list missing = []
    for word in words:
        try:
            table[word]
        except KeyError:
            missing.append(word)
    return missing
"""

PLAIN = re.sub(r"\b(cdef )?(list|dict|str) (?=\w)", "", TYPED)

#: Each function, and the names of its arguments.
CASES = {
    "Counting words, untyped": ("count_untyped", "words"),
    "Counting words": ("count", "words"),
    "Items of a dict": ("invert", "table"),
    "Indexing, comparing and subtracting": ("descents", "numbers"),
    "Attributes of Python objects": ("move", "points"),
    "Methods of strings": ("clean", "words"),
    "Building a string": ("describe", "words"),
    "Builtins and a module's function": ("measure", "numbers"),
    "Calling a Python function": ("call_functions", "numbers"),
    "Calling a Python method": ("call_methods", "points"),
    "Catching KeyError": ("catch", "words table"),
}


def arguments(point: type) -> dict[str, object]:
    """A thousand of each thing. `point` is the module's own `Point`."""
    numbers = [number * 7919 % 1000 for number in range(1000)]
    return {
        "numbers": numbers,
        "words": [str(number % 100) for number in numbers],
        "table": {str(2 * number): number // 2 for number in numbers},
        "points": [point(number, 0.5) for number in numbers],
    }
