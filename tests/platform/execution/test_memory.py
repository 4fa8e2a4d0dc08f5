"""A node that runs short of memory. It must run alone, since it watches the whole machine."""

import json
from pathlib import Path

import psutil
import pytest

import capbench
from commands import Program, draw_of, plugin, scenario, until, write
from ray_cluster import RayCluster

pytestmark = pytest.mark.alone

# Someone else's task, of the kind that Ray kills first.
BYSTANDER = """
import os, sys, time, ray
ray.init(sys.argv[1])
@ray.remote(num_cpus=0, max_retries=9)
def wait(folder):
    with open(folder + "/starts", "a") as file:
        file.write("x")
    while not os.path.exists(folder + "/over"): time.sleep(0.05)
ray.get(wait.remote(os.getcwd()))
"""
GREEDY = """
held = []
while self.draw == {draw} and len(held) < {chunks}:
    held.append(np.ones(2**22))
    time.sleep(0.03)
time.sleep(5 * bool(held))
"""


def test_a_greedy_policy_fails_its_own_trial_and_nobody_elses_task(store):
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_used_memory

    total = get_system_memory()
    room = int(max(0.05 * total, 2**30)) + 3 * 2**30
    if psutil.virtual_memory().available < 2 * room:
        pytest.skip("too little free memory to run short of it safely")
    cluster = RayCluster(RAY_memory_usage_threshold=str((get_used_memory() + room) / total))
    try:
        script, token = write("by.py", BYSTANDER), {**cluster.client, "RAY_AUTH_MODE": "token"}
        bystander = Program(script, cluster.address, python=True, **token)
        until(Path("starts").exists)
        plugin(init=GREEDY.format(draw=draw_of(1), chunks=room // 2**25))
        flags = ["--address", cluster.address, "--no-trial-runs"]
        said = Program("run", scenario(json.dumps(["mine.py", "uniform"])), *flags, **token).wait(1)
        write("over", "")
        bystander.wait()
    finally:
        cluster.close()
    failed = capbench.load().trials.query("status != 'ok'")
    assert failed[["policy", "seed"]].to_numpy().tolist() == [["Mine", 1]]
    assert "it ran out of memory: it held" in said.err and "worker" not in said.err
    assert Path("starts").read_text() == "x"
