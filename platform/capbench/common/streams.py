"""The separate random streams of a seed."""

import hashlib

import numpy as np

NOISES = ("gaussian", "uniform", "student-t", "bernoulli")


def stream(seed: int, purpose: str) -> np.random.Generator:
    """The generator of `seed` for one purpose.

    The seed is hashed because a generator shows what it was seeded with, and a policy's generator
    must not lead to the others.
    """
    return np.random.Generator(np.random.PCG64(np.frombuffer(_digest(seed, purpose), "<u4", 4)))


def _digest(seed: int, purpose: str) -> bytes:
    return hashlib.sha256(f"capbench/{purpose}/{seed}".encode()).digest()
