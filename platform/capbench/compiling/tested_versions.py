"""The versions of Numba and llvmlite whose private parts capbench has been tested with.

`pyproject.toml` has the same bounds, but a cluster's nodes are not installed from it.
"""

import importlib
import re
from typing import NamedTuple

from capbench.errors import CapbenchError


class Tested(NamedTuple):
    """A range of a library's versions, each as its major and its minor number."""

    library: str
    oldest: tuple[int, int]
    first_untested: tuple[int, int]

    @property
    def requirement(self) -> str:
        """The range as pip takes it."""
        oldest = ".".join(map(str, self.oldest))
        first_untested = ".".join(map(str, self.first_untested))
        return f"{self.library}>={oldest},<{first_untested}"

    def includes(self, version: str) -> bool:
        """Tell whether a version, such as `0.61.2`, is in the range."""
        numbers = re.match(r"(\d+)\.(\d+)", version)
        if numbers is None:
            return False
        return self.oldest <= (int(numbers[1]), int(numbers[2])) < self.first_untested


TESTED = (Tested("numba", (0, 61), (0, 69)), Tested("llvmlite", (0, 44), (0, 51)))


def require_tested_versions() -> None:
    """Stop if Numba or llvmlite is of a version whose machine code we could get wrong."""
    for tested in TESTED:
        version = importlib.import_module(tested.library).__version__
        if not tested.includes(version):
            requirements = " ".join(f"'{library.requirement}'" for library in TESTED)
            raise CapbenchError(
                f"capbench has not been tested with {tested.library} {version}, and could give "
                f"wrong numbers with it. Run: pip install {requirements}"
            )
