"""Where capbench keeps files that it can make again."""

import os
from pathlib import Path

import platformdirs


def cache_folder() -> Path:
    """The folder for compiled code: `CAPBENCH_CACHE`, else the user's cache folder."""
    return Path(os.environ.get("CAPBENCH_CACHE") or platformdirs.user_cache_dir("capbench"))
