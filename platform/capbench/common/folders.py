"""Where capbench keeps files that it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """Return the folder for compiled code: `CAPBENCH_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("CAPBENCH_CACHE") or platformdirs.user_cache_dir("capbench"))


def keep_matplotlib_in_cache() -> None:
    """Have Matplotlib make its folder in our cache, and not in the user's home, when imported."""
    if not os.environ.get("MPLCONFIGDIR"):
        os.environ["MPLCONFIGDIR"] = str(cache_folder() / "matplotlib")
