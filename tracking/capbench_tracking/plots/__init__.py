"""Figures. They use none of Matplotlib's back ends.

It may import `boards`, and how `formats` writes numbers.
"""

import os
import sys
from contextlib import suppress

# Matplotlib cannot be imported if MPLBACKEND names what is not installed, as a notebook's may.
if "matplotlib" not in sys.modules and os.environ.get("MPLBACKEND"):
    _users_backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = _users_backend
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = _users_backend
