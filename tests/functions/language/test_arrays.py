"""Indexing, array expressions and assignment, against NumPy."""

import itertools

import numpy as np
from oracle import Programs

import hotloop as hl

program = Programs()
RAMP = np.arange(6.0)
CUBE = np.arange(24.0).reshape(2, 3, 4)
GRID = CUBE[1].copy()
LAYOUTS = [(GRID,), (np.asfortranarray(GRID),), (CUBE[:, :, 1].T[:, [0, 1, 1, 0]],)]
PARTICLE = np.dtype([("id", "i2"), ("mass", "f8"), ("position", "f4", 3)])
BOUNDS = [-9, -2, 0, 3, 9]


@program(*[(RAMP, i) for i in (-7, -6, -1, 0, 5, 6)])
def one_index(a, i):
    a[i] += 1
    return a[i]


@program(*itertools.product([RAMP], BOUNDS, BOUNDS, [-2, 0, 1, 4]))
def slices(a, start, stop, step):
    return a[start:stop], a[start:], a[:stop], a[start:stop:step], a[start::step], a[:stop:step]


@program((CUBE,), (np.asfortranarray(CUBE),))
def basic_indexing(a):
    views = a[1], a[1, 1:], a[:, 1], a[..., 2], a[None, 1, ..., None], a[::-1, 1:, ::2], a.T[1]
    whole = a[(slice(None),) * 2 + (1,)]
    return views, whole, a[1][2][3], a[(0, 1, 2)], a[:, :, 1:3] * 2, a.T[1:3] + 1, a[1, 1:] * 2


@program(*LAYOUTS)
def expressions(a):
    row, column = a[0], a[:, :1]
    fused = np.sqrt(a * a + 1) / (row + 1) - column**2
    return fused, -a, a > 15, (a > 13) & ~(a > 20), np.where(a > 15, a, 0.0), a % 5 // 2, abs(1 - a)


@program((RAMP, RAMP[:1]), (RAMP, RAMP[:4]), (GRID, GRID[:1]), (GRID, GRID.T), (GRID[:0], GRID[0]))
def broadcasting(a, b):
    return a + b, np.sum(b * a), (a - b).shape


@program((np.arange(5, dtype=np.float32), np.arange(5, dtype=np.int16), RAMP[:5] > 2))
def dtypes(single, short, truth):
    floats = single * 0.1 + 1, single + short, np.exp(single), np.maximum(single, 0.5), single * 1j
    return floats, short * short, short + truth, truth + truth, -short, np.float32(short), single**2


@program((RAMP,))
def overlapping_assignment(a):
    b, c, d, e = a.copy(), a.copy(), a.copy(), a.reshape(2, 3)[:, :2].copy()
    a[1:] = a[:-1]
    b[:] = b[::-1] * 2
    c[1:] += c[:-1]
    d -= d[:1] + 1
    e += e.T
    return b, c, d, e


@program(*LAYOUTS)
def assignment(a):
    a[0] = 1
    a[1, :] = np.arange(4)
    a[:, 2] = (7, 8.5, 9)
    a[2, :2] = [1, 2]
    a[1:, 3:] *= 2
    a[0, :2] = a[1:2, 2:]
    a[...] += a[0, 0]
    a.flat[5] = -1
    np.multiply(a, 2, a)
    np.add(a[0], 1, out=a[1])


@program((RAMP, RAMP[:2]), (RAMP, RAMP[:1]))
def assignment_checks_shapes(a, b):
    a[:3] = b


@hl.njit
def cleared(a):
    a[:] = 0
    return 1.0


@program((RAMP,))
def an_expression_is_computed_before_a_later_call(a):
    b, c, d = a[::-1].copy(), a - 3, a * 2
    c[int(cleared(d)) :] = d[1:] + 1
    return (
        (a + 1) * cleared(a),
        b * 2,
        b.sort(),
        c + 1,
        np.maximum(c, 5, out=c),
        c * 2,
        (c := c[:1]),
    )


@program((CUBE, np.array([1, 0, -1])), (CUBE, np.array([5, 0, 0])))
def index_arrays(a, picks):
    return a[picks], a[:, picks], a[1, :, picks], a[:, picks, picks], a[picks, :, picks], a[[1, 0]]


@program((GRID, np.array([True, False, True])), (GRID, np.array([True, False])))
def masks(a, mask):
    picked = a[a > 15], a[mask], a.T[:, mask], a[mask, 1]
    a[a < 14] = -1
    a[mask] += 1
    a[:, np.array([0, 3])] = np.array([5.0, 6.0])
    return picked


@program((RAMP % 3 - 1, RAMP))
def a_mask_picks_before_the_target_is_sliced(x, y):
    m = x[1:] > 0
    y[1:][m] = np.diff(x)[m]


@program((RAMP[:1],), (RAMP[1:2],), (RAMP,))
def truth(a):
    return 1 if a else 0


@program((np.array(2.5),))
def zero_dimensions(a):
    a[()] += 1
    return a[()], a * 2, a.shape, a.ndim


@program((RAMP + 1j * RAMP[::-1],))
def complex_parts(a):
    a.real *= 2
    a.imag[0] = 9
    return a.real.copy(), np.abs(a), a * a.conj(), a / (a + 1)


@program(*LAYOUTS)
def attributes(a):
    layout = a.flags.c_contiguous, a.flags.f_contiguous, a.strides
    return a.size, a.itemsize, a.nbytes, layout, a.dtype == np.float64, np.finfo(a.dtype).eps


@program((3,), (-1,), (2**62,))
def allocation(n):
    return np.zeros((n, 2), np.int32), np.empty((0, n), dtype="float32"), np.ones([2, n])


@program((np.zeros(3, PARTICLE),))
def records(particles):
    for i, particle in enumerate(particles):
        particle["id"] = i
        particle["mass"] += i + 0.5
        particle["position"][:] = i
    for name in ("id", "mass"):
        particles[1][name] += 1
    particles[0] = particles[2]
    particles["position"][1, 2] = 7
    fresh = np.zeros(2, PARTICLE)
    fresh[1:] = particles[1:2]
    return particles["mass"].sum(), particles["position"] * 2, fresh


@program(*[(np.ones(shape), np.array([0, 2])) for shape in [(0, 3), (0, 2), (2, 0), (2, 2, 0)]])
def picked_columns_are_checked_even_if_empty(a, picks):
    return a[:, picks]


@program((np.ones((0, 2)), np.array([0, 2])), (np.ones((1, 2)), np.array([0, 2])))
def take_checks_only_what_it_takes(a, picks):
    return np.take(a, picks, 1)


test_programs = program.test()


def test_fields_are_attributes():
    @hl.njit
    def weigh(particles):
        particles[1].mass = 4.0
        particles[1].mass *= 2
        return particles.mass.sum()

    assert weigh(np.zeros(3, PARTICLE)) == 8.0


def test_an_expression_allocates_only_its_result():
    def allocations(function):
        return hl.njit(function).explain(RAMP, RAMP).ir.count("call @hotloop_allocate")

    assert allocations(lambda a, b: np.sqrt(a * a + b * b) - np.maximum(a, 2 * b)) == 1
    assert allocations(lambda a, b: np.sum((a - b) ** 2) + np.abs(a - b).max()) == 0
