import shutil
import tempfile
from pathlib import Path

import pytest

from commands import needed
from hosts import PATH, Network, why_not


@pytest.fixture
def network():
    """Makes a network of test hosts, and ends all that runs on it afterwards."""
    if reason := why_not():
        pytest.skip(reason)
    needed("ip", PATH)
    folder, made = Path(tempfile.mkdtemp(prefix="hosts-")), []
    yield lambda *arguments: made.append(Network(folder, *arguments)) or made[-1]
    for each in made:
        each.close()
    shutil.rmtree(folder, ignore_errors=True)
