"""The four global random generators: `random`, `np.random`, and Numba's own form of each.

Numba has no public way to save its generators, and only NumPy has one to see cheaply whether
anything was drawn. So this leans on the layout of the others, which the tests hold.
"""

import ctypes
import hashlib
import random
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import numpy as np
from numba import _helperlib
from numpy.random.mtrand import get_bit_generator, set_bit_generator
from numpy.typing import NDArray

from capbench.compiling.tested_versions import require_tested_versions

require_tested_versions()

Words = NDArray[np.int32]

_TWISTER_WORDS = 624  # All four are Mersenne Twisters.
# Numba's state is the position, the words, and then a spare normal number with two flags.
_NUMBA_STATE_WORDS = _TWISTER_WORDS + 6
_NUMBA_HAS_SPARE = _TWISTER_WORDS + 1

_NUMBA: Any = _helperlib
_PYTHON_GENERATOR = cast(Any, random.random).__self__
# A script may have given `np.random` another kind of generator, so trials use this one.
_NUMPY_BITS = np.random.MT19937(0)
# Threads share `random` and `np.random`, so they take turns.
_TURN = threading.RLock()


class Traces(NamedTuple):
    """A live view into each generator. Any draw changes its first, second or last word."""

    python: Words
    numpy: Words
    numba_python: Words
    numba_numpy: Words


NAMES = ("`random`", "`np.random`", "`random` in compiled code", "`np.random` in compiled code")
"""How a message names each of the `Traces`."""


def _words_at(address: int, count: int) -> Words:
    memory = (ctypes.c_int32 * count).from_address(address)
    return np.frombuffer(memoryview(memory), np.int32)


class _ThisThread(threading.local):
    """Where the generators are. Each thread has its own two of Numba's."""

    def __init__(self) -> None:
        self.numba_python_address = _NUMBA.rnd_get_py_state_ptr()
        self.numba_numpy_address = _NUMBA.rnd_get_np_state_ptr()
        self.numba_python = _words_at(self.numba_python_address, _NUMBA_STATE_WORDS)
        self.numba_numpy = _words_at(self.numba_numpy_address, _NUMBA_STATE_WORDS)
        # Python keeps the position before the words, and NumPy after them.
        python_position = id(_PYTHON_GENERATOR) + object.__basicsize__
        numpy_last_word = _NUMPY_BITS.ctypes.state_address + 4 * (_TWISTER_WORDS - 1)
        self.traces = Traces(
            python=_words_at(python_position, 3),
            numpy=_words_at(numpy_last_word, 2),
            numba_python=self.numba_python[: _NUMBA_HAS_SPARE + 1],
            numba_numpy=self.numba_numpy[: _NUMBA_HAS_SPARE + 1],
        )


_THREAD = _ThisThread()


def seed_all(seed: int, purpose: str) -> None:
    """Start each generator on a stream of its own, which the seed and the purpose fix."""
    digest = hashlib.sha256(f"capbench/global/{purpose}/{seed}".encode()).digest()
    for_python, for_numpy, for_numba_python, for_numba_numpy = struct.unpack_from("<QIII", digest)
    random.seed(for_python)
    set_bit_generator(_NUMPY_BITS)
    np.random.seed(for_numpy)
    _NUMBA.rnd_seed(_THREAD.numba_python_address, for_numba_python)
    _NUMBA.rnd_seed(_THREAD.numba_numpy_address, for_numba_numpy)


def traces() -> Traces:
    """Return the views that show draws since `seed_all`. They hold only in this thread."""
    return _THREAD.traces


def drop_spare_normals() -> None:
    """Make the next normal number of `random` and of `np.random` a new draw.

    Both make them in pairs, and handing out the second of a pair leaves no trace.
    """
    _PYTHON_GENERATOR.gauss_next = None
    set_bit_generator(get_bit_generator())


@contextmanager
def kept() -> Iterator[None]:
    """Put all four generators back as they were when the block ends."""
    with _TURN:
        python_state = random.getstate()
        numpy_bits = get_bit_generator()
        numpy_state = np.random.get_state(legacy=False)
        numba_python_state = _THREAD.numba_python.copy()
        numba_numpy_state = _THREAD.numba_numpy.copy()
        try:
            yield
        finally:
            random.setstate(python_state)
            set_bit_generator(numpy_bits)
            np.random.set_state(numpy_state)
            _THREAD.numba_python[:] = numba_python_state
            _THREAD.numba_numpy[:] = numba_numpy_state
