"""The versions of the bundled plugins. They are recorded, and not worked out from the source.

So editing a comment or moving a file replays nobody's trials. In `recorded.json` each has its
`version`, and a hash of its `numbers`. A test fails if those numbers change; then change both.
"""

import json
from pathlib import Path

OURS = ("capbench", "capbench_policies", "capbench_serving", "capbench_tracking")
"""Our packages. To a user's plugin they are libraries, and no part of its source."""

VERSIONS: dict[str, str] = {
    name: record["version"]
    for name, record in json.loads(Path(__file__).with_suffix(".json").read_bytes()).items()
}
"""By ``module:name``."""
