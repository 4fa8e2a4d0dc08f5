"""The separate random streams of a seed."""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from capbench.model.arrays import Floats

NOISES = ("gaussian", "uniform", "student-t", "bernoulli")


def stream(seed: int, purpose: str) -> np.random.Generator:
    """The generator of `seed` for one purpose.

    The seed is hashed because a generator shows what it was seeded with, and a policy's generator
    must not lead to the others.
    """
    return np.random.Generator(np.random.PCG64(np.frombuffer(_digest(seed, purpose), "<u4", 4)))


def _digest(seed: int, purpose: str) -> bytes:
    return hashlib.sha256(f"capbench/{purpose}/{seed}".encode()).digest()


def entropy(seeds: Sequence[int], purpose: str) -> NDArray[np.uint32]:
    """A row for each seed, whose first four words seed its stream."""
    digests = bytearray().join([_digest(seed, purpose) for seed in seeds])
    return np.frombuffer(digests, "<u4").reshape(-1, 8)


def draw_noise(rng: np.random.Generator, noise: str, rounds: int, arms: int) -> Floats:
    """The next `rounds` rows of noise with deviation 1; for ``bernoulli``, uniform on [0, 1).

    A value is drawn for every arm, played or not, and the rows do not depend on how they are split
    over calls. So all policies meet the same noise.
    """
    size = (rounds, arms)
    if noise == "gaussian":
        return rng.standard_normal(size)
    if noise == "uniform":
        return rng.uniform(-math.sqrt(3), math.sqrt(3), size)
    if noise == "student-t":
        return rng.standard_t(3, size) / math.sqrt(3)
    return rng.random(size)
