"""NumPy's generator in compiled code, for seeding many streams without a call from Python each.

It follows NumPy's published algorithms: `SeedSequence`, PCG64, Lemire's bounded integers and the
ziggurat. `agrees_with_numpy` says whether the NumPy at hand still gives the same numbers.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.np.random import _constants as ziggurat

from capbench.model.arrays import Floats
from capbench.model.streams import entropy, stream
from capbench.simulation.kernels import Kernel, intrinsic, jit

Words = Any  # an array of unsigned integers

U = np.uint64
WORDS = 8  # of a generator: its state and its increment, high word first, then room for seeding
_HIGH, _LOW, _HALF = U(0x2360ED051FC65DA4), U(0x4385DF649FCCF645), U(0xFFFFFFFF)
_INSIDE, _WIDTH, _HEIGHT = ziggurat.ki_double, ziggurat.wi_double, ziggurat.fi_double
_TAIL, _PER_TAIL = ziggurat.ziggurat_nor_r, ziggurat.ziggurat_nor_inv_r


@intrinsic
def _high_product(context: Any, one: Any, other: Any) -> Any:
    """The upper 64 bits of a product."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), build


@jit
def _next(rng: Words) -> Any:
    high, low = rng[0], rng[1]
    high = _high_product(low, _LOW) + high * _LOW + low * _HIGH + rng[2]
    low = low * _LOW + rng[3]
    high += U(low < rng[3])
    rng[0], rng[1] = high, low
    folded, turn = high ^ low, high >> U(58)
    return (folded >> turn) | (folded << ((U(64) - turn) & U(63)))


@jit
def _hashed(value: Any, constant: Any, factor: int) -> tuple[Any, Any]:
    following = constant * U(factor) & _HALF
    value = (value ^ constant) * following & _HALF
    return value ^ (value >> U(16)), following


@jit
def seed(rng: Words, words: Words) -> None:
    """As `PCG64(words)`, for four words of 32 bits."""
    pool, constant = rng[4:], U(0x43B0D7E5)
    for i in range(4):
        pool[i], constant = _hashed(U(words[i]), constant, 0x931E8875)
    for i in range(4):
        for j in range(4):
            if i != j:
                value, constant = _hashed(pool[i], constant, 0x931E8875)
                value = (U(0xCA01F9DD) * pool[j] - U(0x4973F715) * value) & _HALF
                pool[j] = value ^ (value >> U(16))
    constant = U(0x8B51F9DD)
    for i in range(4):
        lower, constant = _hashed(pool[2 * i % 4], constant, 0x58F38DED)
        upper, constant = _hashed(pool[(2 * i + 1) % 4], constant, 0x58F38DED)
        rng[i] = lower | (upper << U(32))
    rng[2], rng[3] = (rng[2] << U(1)) | (rng[3] >> U(63)), (rng[3] << U(1)) | U(1)
    rng[1] += rng[3]
    rng[0] += rng[2] + U(rng[1] < rng[3])
    _next(rng)


@jit
def _uniform(rng: Words) -> float:
    return float(np.int64(_next(rng) >> U(11))) / 2.0**53


@jit
def _at_the_edge(rng: Words, layer: int, x: float, is_negative: bool) -> float:
    """The rare draw that is not well inside its layer, or NaN to draw again."""
    if layer:
        height = (_HEIGHT[layer - 1] - _HEIGHT[layer]) * _uniform(rng) + _HEIGHT[layer]
        return x if height < math.exp(-0.5 * x * x) else math.nan
    while True:
        beyond = -_PER_TAIL * math.log1p(-_uniform(rng))
        if -2 * math.log1p(-_uniform(rng)) > beyond * beyond:
            return float(-(_TAIL + beyond) if is_negative else _TAIL + beyond)


@jit
def normals(rng: Words, out: Floats) -> None:
    i = 0
    while i < len(out):
        bits = _next(rng)
        layer, size = np.int64(bits & U(255)), bits << U(3) >> U(12)
        x = np.int64(size) * _WIDTH[layer] * (1 - np.int64(bits >> U(7) & U(2)))
        if size >= _INSIDE[layer]:
            x = _at_the_edge(rng, layer, x, size & U(256) != 0)  # type: ignore[arg-type]
            if math.isnan(x):
                continue
        out[i] = x
        i += 1


def _fill(rng: Words, words: Words, low: float, width: float, count: int, out: Floats) -> None:
    """A row for each seed's words: whole numbers below `count`, or else uniform values."""
    for row in range(len(out)):
        seed(rng, words[row])
        i = 0
        while i < out.shape[1]:
            if not count:
                out[row, i] = low + width * _uniform(rng)
                i += 1
                continue
            bits = _next(rng)
            for half in (bits & _HALF, bits >> U(32)):
                scaled = half * U(count)
                if i < out.shape[1] and scaled & _HALF >= U(2**32 % count):
                    out[row, i] = scaled >> U(32)
                    i += 1


def _fill_normal(rng: Words, words: Words, out: Floats) -> None:
    seed(rng, words)
    normals(rng, out)


_FILL, _FILL_NORMAL = Kernel(_fill), Kernel(_fill_normal)


def uniform(words: Words, low: float, high: float, size: int) -> Floats:
    """For each seed's words, `Generator.uniform(low, high, size)`."""
    out = np.empty((len(words), size))
    _FILL.call(np.zeros(WORDS, U), words, float(low), float(high) - float(low), 0, out)
    return out


def integers(words: Words, count: int, size: int) -> Any:
    """For each seed's words, `Generator.integers(count, size=size)`, for a count below 2³²."""
    out = np.empty((len(words), size))
    _FILL.call(np.zeros(WORDS, U), words, 0.0, 0.0, count, out)
    return out.astype(np.int64)


@cache
def agrees_with_numpy() -> bool:
    words, drawn = entropy([0], "check"), np.empty(100_000)  # some 25 of them are from the tail
    _FILL_NORMAL.call(np.zeros(WORDS, U), words[0], drawn)
    pairs = [
        (drawn, stream(0, "check").standard_normal(len(drawn))),
        (uniform(words, 0.3, 11, 999)[0], stream(0, "check").uniform(0.3, 11, 999)),
        (integers(words, 3 * 10**9, 999)[0], stream(0, "check").integers(3 * 10**9, size=999)),
    ]
    return all(np.array_equal(ours, theirs) for ours, theirs in pairs)
