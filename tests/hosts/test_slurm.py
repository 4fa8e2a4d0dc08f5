"""The Slurm script, on a real Slurm with two nodes."""

import shutil
import sys

import pytest

import capbench
from capbench.common.folders import cache_folder
from commands import ROOT, needed, numbers, plugin, scenario, until, write
from hosts import PATH
from unwatched import unwatched

pytestmark = pytest.mark.alone

CONFIGURATION = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthType=auth/munge
StateSaveLocation=/tmp/state
SlurmdSpoolDir=/tmp/spool
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SlurmdParameters=config_overrides
NodeName=n[1-2] CPUs=4 RealMemory=4000
PartitionName=all Nodes=ALL Default=YES
"""
# It waits until both nodes play.
WAITS_FOR_BOTH = """
import psutil
self.diagnostics = lambda: {os.uname().nodename: 1}
if os.uname().nodename in ("n1", "n2"):
    (raylet,) = [parent for parent in psutil.Process().parents() if parent.name() == "raylet"]
    assert f"memory,{1500 * 2**20}" in " ".join(raylet.cmdline())
open("on-" + os.uname().nodename, "w").close()
while not (os.path.exists("on-n1") and os.path.exists("on-n2")): time.sleep(0.05)
"""


def test_the_script_plays_on_both_nodes_and_leaves_nothing(network, tmp_path, store):
    for program in ("munged", "slurmctld", "slurmd", "sbatch"):
        needed(program, PATH)
    names = ["login", "n1", "n2"]
    net = network(names, names, [tmp_path, cache_folder()])
    login, *nodes = net.hosts.values()
    write("slurm.conf", CONFIGURATION)
    write("cgroup.conf", "CgroupPlugin=cgroup/v1")
    write("key", "k" * 64).chmod(0o600)
    enter = f"cd {tmp_path}; export SLURM_CONF=$PWD/slurm.conf CAPBENCH_CACHE={cache_folder()}; "
    for host in net.hosts.values():
        files = "--key-file=$PWD/key --log-file=/tmp/munge.log --seed-file=/tmp/seed"
        host.run(f"{enter} mkdir -p /run/munge /tmp/state /tmp/spool; munged -f {files}")
        host.start(enter + ("slurmctld -D" if host is login else "slurmd -D"), "slurm.log")
    until(lambda: login.run(enter + "sinfo -h -t idle -o %D", status=None).out.strip() == "2")

    plugin(init=unwatched(WAITS_FOR_BOTH))
    scenario("[mine.py, uniform]")
    shutil.copy(ROOT / "examples/clusters/slurm.sh", ".")
    flags = "--wait --cpus-per-task 1 --mem 1500 -o job.log"
    sbatch = f"PATH={sys.prefix}/bin:$PATH sbatch {flags} slurm.sh"
    done = login.run(f"{enter} {sbatch} tiny.yaml --seeds 8 --no-trial-runs", status=None)
    assert done.status == 0, (tmp_path / "job.log").read_text()
    trials = capbench.load().trials
    assert {"diagnostics.n1", "diagnostics.n2"} <= set(trials)
    local = capbench.run("tiny.yaml", seeds=8, backend="local", trial_runs=False, project="local")
    assert numbers(trials) == numbers(local.trials)
    for node in nodes:
        until(lambda node=node: "ray" not in node.run("ps -e").out)
