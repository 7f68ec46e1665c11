"""The Mersenne Twister. Each thread has one for `np.random` and one for `random`.

A generator is a stretch of the thread's words, named by where it starts. One that has not been
seeded takes its seed from the random words that a thread starts with.
"""

from __future__ import annotations

import math

import numpy as np

from hotloop._prelude import Array, Const, Number, Type, Value, unchecked
from hotloop._prelude.arguments import is_number
from hotloop._prelude.intrinsics import bitcast, leading_zeros, thread_state, view

NUMPY, PYTHON = 8, 648

_LENGTH, _SHIFT = 624, 397
#: The key and its tempered outputs take 32 bits each. Then come whole words: how many outputs are
#: unused, and the second of a pair of normal deviates.
_UNUSED, _IS_SEEDED, _HAS_SPARE, _SPARE = 624, 625, 626, 627


def _key(state: Array, generator: Const) -> Array:
    return view(state, 8 * generator, (_LENGTH,), (4,), "C", np.uint32)


def _outputs(state: Array, generator: Const) -> Array:
    return view(state, 8 * generator + 4 * _LENGTH, (_LENGTH,), (4,), "C", np.uint32)


@unchecked
def _restart(state: Array, generator: Const) -> None:
    state[generator + _UNUSED] = state[generator + _HAS_SPARE] = 0
    state[generator + _IS_SEEDED] = 1


@unchecked
def seed_with(generator: Const, seed: int) -> None:
    state = thread_state()
    key, word = _key(state, generator), seed & 0xFFFFFFFF
    for i in range(_LENGTH):
        key[i] = word
        word = (1812433253 * (word ^ word >> 30) + i + 1) & 0xFFFFFFFF
    _restart(state, generator)


@unchecked
def seed_at_random(generator: Const) -> None:
    """Fill the key from the thread's own words, which advance as SplitMix64 does."""
    state = thread_state()
    key = _key(state, generator)
    for i in range(_LENGTH):
        state[i & 3] += np.uint64(-0x61C8864680B583EB)
        word = state[i & 3]
        word = (word ^ word >> 30) * np.uint64(-0x40A7B892E31B1A47)
        key[i] = (word ^ word >> 27) * np.uint64(-0x6B2FB644ECCEEE15) >> 32
    _restart(state, generator)


def _twisted(word: Number, following: Number, distant: Number) -> Number:
    y = (word & 0x80000000) | (following & 0x7FFFFFFF)
    return distant ^ y >> 1 ^ (y & 1) * 0x9908B0DF


@unchecked
def _refill(state: Array, generator: Const) -> None:
    if state[generator + _IS_SEEDED] == 0:
        seed_at_random(generator)
    key, outputs = _key(state, generator), _outputs(state, generator)
    for i in range(_LENGTH - _SHIFT):
        key[i] = _twisted(key[i], key[i + 1], key[i + _SHIFT])
    for i in range(_LENGTH - _SHIFT, _LENGTH - 1):
        key[i] = _twisted(key[i], key[i + 1], key[i + _SHIFT - _LENGTH])
    key[_LENGTH - 1] = _twisted(key[_LENGTH - 1], key[0], key[_SHIFT - 1])
    for i in range(_LENGTH):
        y = key[i] ^ key[i] >> 11
        y ^= y << 7 & 0x9D2C5680
        y ^= y << 15 & 0xEFC60000
        outputs[i] = y ^ y >> 18


@unchecked
def word(state: Array, generator: Const = NUMPY) -> Number:
    """32 bits, as `int64`. `state` is the thread's."""
    unused = np.int64(state[generator + _UNUSED])
    if unused == 0:
        _refill(state, generator)
        unused = _LENGTH
    state[generator + _UNUSED] = unused - 1
    return np.int64(_outputs(state, generator)[_LENGTH - unused])


@unchecked
def unit(generator: Const = NUMPY) -> Number:
    """Uniform in [0, 1), with 53 bits."""
    state = thread_state()
    unused = np.int64(state[generator + _UNUSED])
    if unused < 2:
        high, low = word(state, generator), word(state, generator)
    else:
        # The usual case calls nothing.
        state[generator + _UNUSED] = unused - 2
        outputs = _outputs(state, generator)
        high, low = np.int64(outputs[_LENGTH - unused]), np.int64(outputs[_LENGTH - unused + 1])
    return ((high >> 5 << 26) + (low >> 6)) * 1.1102230246251565e-16


def mask_for(largest: Number) -> Number:
    return np.uint64(-1) >> np.uint64(leading_zeros(largest))


def up_to(largest: Number) -> Number:
    """NumPy's uniform `uint64` from 0 to `largest` inclusive: masked bits, tried until they fit."""
    if largest == 0:
        return largest
    state, mask = thread_state(), mask_for(largest)
    while True:
        bits = word(state)
        if largest > 0xFFFFFFFF:
            bits = bits << 32 | word(state)
        if np.uint64(bits) & mask <= largest:
            return np.uint64(bits) & mask


@unchecked
def gauss(generator: Const = NUMPY) -> Number:
    """Marsaglia's polar method, which makes two at a time."""
    state = thread_state()
    if state[generator + _HAS_SPARE] != 0:
        state[generator + _HAS_SPARE] = 0
        return bitcast(state[generator + _SPARE], np.float64)
    while True:
        x, y = 2 * unit(generator) - 1, 2 * unit(generator) - 1
        radius = x * x + y * y
        if 0 < radius < 1:
            factor = math.sqrt(-2 * math.log(radius) / radius)
            state[generator + _SPARE] = bitcast(factor * x, np.uint64)
            state[generator + _HAS_SPARE] = 1
            return factor * y


def _are_numbers(values: Value) -> Const:
    return len(values) == 0 or (is_number(values[0]) and _are_numbers(values[1:]))


@unchecked
def draw(size: Value, dtype: Type, sampler: Value, *parameters: Value) -> Value:
    """One sample, or an array of them, for parameters that are numbers or arrays."""
    if _are_numbers(parameters) and size is None:
        return sampler(*parameters)
    if size is None:
        result = np.empty(np.broadcast_shapes(*tuple(np.shape(p) for p in parameters)), dtype)
    else:
        result = np.empty(size, dtype)
    flat = result.ravel()
    if _are_numbers(parameters):
        for i in range(flat.size):
            flat[i] = sampler(*parameters)
    else:
        lines = tuple(np.broadcast_to(p, result.shape).ravel() for p in parameters)
        for i in range(flat.size):
            flat[i] = sampler(*tuple(line[i] for line in lines))
    return result


def require(condition: Value, message: Const) -> None:
    if not condition:
        raise ValueError(message)
