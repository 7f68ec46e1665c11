"""Connected components of a grid, by union and find."""

import numpy as np


cdef class Forest:
    """Disjoint sets of the numbers below `size`. The root of a set is its lowest member."""

    cdef Py_ssize_t[::1] parents

    def __init__(self, Py_ssize_t size):
        self.parents = np.arange(size)

    cdef Py_ssize_t root(self, Py_ssize_t node) nogil:
        while self.parents[node] != node:
            self.parents[node] = self.parents[self.parents[node]]
            node = self.parents[node]
        return node

    cdef void join(self, Py_ssize_t a, Py_ssize_t b) nogil:
        a, b = self.root(a), self.root(b)
        self.parents[max(a, b)] = min(a, b)


def label(const unsigned char[:, :] land):
    """Return for each cell the position of its island's first cell, or -1 for water."""
    cdef Py_ssize_t row, column, height = land.shape[0], width = land.shape[1]
    cdef Forest forest = Forest(height * width)
    labels = np.full((height, width), -1)
    cdef Py_ssize_t[:, ::1] cells = labels
    with nogil:
        for row in range(height):
            for column in range(width):
                if land[row, column] and row > 0 and land[row - 1, column]:
                    forest.join(row * width + column, (row - 1) * width + column)
                if land[row, column] and column > 0 and land[row, column - 1]:
                    forest.join(row * width + column, row * width + column - 1)
        for row in range(height):
            for column in range(width):
                if land[row, column]:
                    cells[row, column] = forest.root(row * width + column)
    return labels
