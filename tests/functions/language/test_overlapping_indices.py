"""Masks, index arrays and values that overlap the array which is assigned to, against NumPy."""

import numpy as np
import pytest
from oracle import agree

import hotloop as hl

RANDOM = np.random.default_rng(0)


def test_a_mask_is_read_while_it_is_assigned_to():
    def assign(flags, grids):
        flags[0, 1:][flags[0, :-1]] = True
        flags[1, 1:][flags[1, :-1]] = False
        flags[2, ::-1][flags[2]] = np.zeros(1, np.bool_)
        flags[3, 1:][(flags[3, :-1],)] = True
        flags[4, 1:].view(np.uint8)[flags[4, :-1]] = 1
        grids[0, 1:][grids[0, :-1]] = True
        grids[1, :, 1:][grids[1, :, :-1]] = False
        grids[2].T[grids[2]] = False

    agree(assign, *[(RANDOM.random((5, 9)) < p, RANDOM.random((3, 4, 4)) < p) for p in (0.3, 0.7)])


def test_a_computed_mask_and_other_indices_are_read_before():
    def assign(flags, a):
        flags[0, 1:][flags[0, :-1] == 1] = True
        mask = ~flags[1, :-1]
        flags[1, 1:][mask] = False
        flags[2:, 1:][0, flags[2, :-1]] = True
        a[a] = a[::-1]

    agree(assign, (RANDOM.random((3, 12)) < 0.4, RANDOM.integers(6, size=6)))


def test_place_and_concatenate_read_their_arguments_in_turn():
    def assign(flags, a):
        np.place(flags[1:], flags[:-1], [True])
        np.place(a[0, 1:], flags[1:], a[0])
        np.place(a[1, ::-1], flags, a[1])
        np.concatenate((a[2, 5:], a[2, :5]), out=a[2])

    agree(assign, (np.arange(8) == 2, np.arange(24).reshape(3, 8)))


def test_what_numpy_leaves_to_chance_raises():
    @hl.njit
    def grow(flags, values):
        flags[1:][flags[:-1]] = values

    @hl.njit
    def copy(target, mask):
        np.copyto(target, True, where=mask)

    with pytest.raises(ValueError, match="changed its own mask"):
        grow(np.arange(8) % 4 == 0, np.ones(2, bool))
    flags = np.arange(8) == 2
    with pytest.raises(ValueError, match="overlaps the destination"):
        copy(flags[1:], flags[:-1])
    copy(flags[1::2], flags[::2])
    assert flags.nonzero()[0].tolist() == [2, 3]
