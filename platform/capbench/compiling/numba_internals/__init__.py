"""All that leans on Numba's private parts. `tests/platform/compiling` fails if they change.

Nothing in this package can be imported with a version of Numba that has not been tested.
"""

from capbench.compiling.tested_versions import require_tested_versions

require_tested_versions()

from capbench.compiling.numba_internals.intrinsics import call as call  # noqa: E402
