"""The forms in which Python's callers may give a scenario or a policy."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from capbench.contracts.policy import Policy

GivenScenario = str | Path | Mapping[str, Any]
"""A file, a folder, a bundled name, or a mapping with the keys of a file."""

GivenPolicy = str | Path | type[Policy] | Mapping[str, Any]
"""A name, a class, or a mapping as in a scenario's `policies`."""
