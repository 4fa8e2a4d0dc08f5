"""A module of the package's own. It is part of the policy's version, and is shipped with it."""

import numpy as np


def is_idle(drop, samples, sigma, z):
    """Whether a total `drop` in reward over `samples` pairs of rounds looks like noise alone."""
    return drop <= z * sigma * np.sqrt(2 * samples)
