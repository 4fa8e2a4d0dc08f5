"""The code that travels to Ray's workers by value."""

import subprocess
import sys

from ray import cloudpickle

from capbench.execution.ray import supervisor
from capbench.execution.ray.launching import BY_VALUE

# With None in its place, any import of capbench fails.
WORKER_WITHOUT_CAPBENCH = """
import pickle, sys
sys.modules["capbench"] = None
print(pickle.load(sys.stdin.buffer).__name__)
"""


def test_a_worker_without_capbench_can_load_the_task():
    for module in BY_VALUE:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickled_task = cloudpickle.dumps(supervisor.run_batch)
    finally:
        for module in BY_VALUE:
            cloudpickle.unregister_pickle_by_value(module)
    command = [sys.executable, "-c", WORKER_WITHOUT_CAPBENCH]
    assert subprocess.check_output(command, input=pickled_task) == b"run_batch\n"
