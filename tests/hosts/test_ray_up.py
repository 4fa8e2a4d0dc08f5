"""`ray up` on a head and two workers, each a host of its own."""

import io
import shutil
import sys

import pandas as pd
import pytest
import yaml

import capbench
from capbench.common.folders import cache_folder
from commands import ROOT, plugin, scenario, until, write
from hosts import finish
from unwatched import unwatched

pytestmark = pytest.mark.slow

BIN = f"{sys.prefix}/bin"
# It says where it plays, and waits there while that host has the file /tmp/hold.
WHERE = """
self.diagnostics = lambda: {os.uname().nodename: 1}
open("/tmp/playing", "w").close()
while os.path.exists("/tmp/hold"): time.sleep(0.05)
"""


def launch(net):
    """Bring up the shipped file's cluster, whose nodes get our libraries and install none."""
    laptop, head, *workers = net.hosts.values()
    config = yaml.safe_load((ROOT / "examples/clusters/own-machines.yaml").read_text())
    assert config["provider"]["head_ip"] == head.ip
    assert config["provider"]["worker_ips"] == [worker.ip for worker in workers]
    config["auth"]["ssh_user"] = "root"
    config["setup_commands"] = [f"ln -sfn {sys.prefix} ~/env", config["setup_commands"][1]]
    # By itself, Ray waits for over a minute until it takes a silent node for dead.
    checks = "RAY_health_check_period_ms=1000 RAY_health_check_timeout_ms=4000 TMPDIR="
    commands = config["head_start_ray_commands"]
    commands[-1] = commands[-1].replace("TMPDIR=", checks)
    write(laptop.home / "own.yaml", yaml.safe_dump(config))
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, laptop.home)
    laptop.run(f"export PATH={BIN}:$PATH; ray get-auth-token --generate; ray up -y own.yaml")
    tunnel = "-L 8265:127.0.0.1:8265 -L 5000:127.0.0.1:5000 -o StrictHostKeyChecking=no"
    laptop.start(f"ssh -N {tunnel} {head.ip}", "tunnel.log")
    until(lambda: laptop.run("curl -sf 127.0.0.1:5000/health", status=None).status == 0)


def test_a_job_gives_the_local_numbers_and_a_worker_that_is_cut_off_loses_none(network, store):
    (cache_folder() / "compiled").mkdir(parents=True, exist_ok=True)
    net = network(["laptop", "head", "w1", "w2"], ["laptop"], [cache_folder()])
    laptop, head, w1, w2 = net.hosts.values()
    for host in net.hosts.values():  # They need not compile the built-ins again.
        (host.home / ".cache/capbench").mkdir(parents=True)
        (host.home / ".cache/capbench/compiled").symlink_to(cache_folder() / "compiled")
    net.start_ssh()
    launch(net)
    assert "No module named" in head.run(f"{BIN}/python -c 'import capbench.cli'", status=1).err

    plugin(init=unwatched(WHERE), select="return self.rng.integers(0, 3, 3)")
    scenario("[mine.py, uniform]")
    for name in ("mine.py", "tiny.yaml"):
        shutil.copy(name, laptop.home)
    for host in (head, w1, w2):
        host.run("touch /tmp/hold")
    flags = "--seeds 40 --no-trial-runs --address http://127.0.0.1:8265"
    job = laptop.start(f"{BIN}/capbench submit tiny.yaml {flags}")
    until(lambda: (w1.has("/tmp/playing") and w2.has("/tmp/playing")) or job.poll() is not None)
    net.cut_off("w2")
    for host in (head, w1, w2):  # w2 goes on to finish trials that nobody hears of.
        host.run("rm /tmp/hold")
    assert "raylet" in w2.run("ps -e").out
    assert "its trials will run again" in finish(job).out

    export = f"{BIN}/capbench export --format json --tracking-uri http://127.0.0.1:5000"
    trials = pd.read_json(io.StringIO(laptop.run(export).out), precise_float=True)
    assert "diagnostics.w1" in trials
    assert "diagnostics.w2" not in trials
    plugin(select="return self.rng.integers(0, 3, 3)")
    local = capbench.run("tiny.yaml", seeds=40, backend="local", trial_runs=False).trials
    columns = ["policy", "seed", "status", "regret"]
    assert trials[columns].to_numpy().tolist() == local[columns].to_numpy().tolist()
    stored = [pd.read_parquet(part) for part in head.home.glob("store/**/trials/*.parquet")]
    assert sum(map(len, stored)) == 80
    laptop.run(f"PATH={BIN}:$PATH ray down -y own.yaml")
    assert "gcs_server" not in head.run("ps -e").out
    assert head.has("/home/node/store/mlflow.db")
