"""What decides a function's machine code besides the function: versions, processor and settings."""

import hashlib
import sys
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.registry import cpu_target

from capbench.compiling.watch import Watch

_CONFIG: Any = numba.config

# Settings of Numba's that change no machine code, and that differ between our processes.
_HARMLESS = ("CACHE_DIR", "DISABLE_JIT", "NUMBA_DEFAULT_NUM_THREADS", "NUMBA_NUM_THREADS")

# The files whose code becomes machine code without being a function that `identity` describes.
_GENERATORS = ("dispatchers.py", "entry_points.py", "intrinsics.py")
_GENERATORS_DIGEST = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in _GENERATORS)
).hexdigest()


def current(watch: Watch) -> tuple[object, ...]:
    """Return the values of Numba's settings, such as `NUMBA_OPT`.

    Only the one that changes what code does is watched. The others decide how it is optimised.
    """
    _CONFIG.reload_config()  # Numba reads the environment again before it compiles.
    values = vars(_CONFIG)
    watch.add_entry(values, "BOUNDSCHECK")
    return tuple(values[name] for name in sorted(values) if _may_change_code(name))


def _may_change_code(name: str) -> bool:
    return name.isupper() and not name.startswith(("_", "CUDA_")) and name not in _HARMLESS


def toolchain() -> tuple[object, ...]:
    """Return the processor, and the version of everything that generates machine code."""
    processor = cpu_target.target_context.codegen().magic_tuple()
    versions = sys.version, np.__version__, numba.__version__, llvmlite.__version__
    return processor, versions, _GENERATORS_DIGEST
