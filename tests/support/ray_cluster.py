"""A real head and worker node on loopback. Run as a program, it takes orders on standard input."""

import inspect
import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path


def free_port():
    """Return a port that stays free: above Ray's workers', and below those the system hands out."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def _python_in(folder):
    """Make an environment that only points to our libraries, since `--pip` copies it whole."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "ours.pth").write_text(sysconfig.get_paths()["purelib"])
    return folder / "bin" / "python"


class RayCluster:
    """A cluster whose nodes cannot import capbench, and do not have its Python on their path.

    Attributes:
        client_variables: what a client needs in its environment, the token included.
    """

    def __init__(self, token=True, **environment):
        from capbench.execution.ray.silence import embedded_environment, private_folder
        from commands import users_environment, write

        self.folder = private_folder()
        for package in ("capbench", "capbench_policies", "capbench_serving", "capbench_tracking"):
            write(self.folder / "bare" / package / "__init__.py", "raise ImportError('not here')")
        settings = embedded_environment(self.folder)
        if not token:
            del settings["RAY_AUTH_TOKEN"]
            settings["RAY_AUTH_MODE"] = "disabled"
        self.client_variables = {
            name: value
            for name, value in settings.items()
            if name.startswith("RAY_") and name != "RAY_AUTH_MODE"
        }
        (self.folder / "ray").mkdir()
        settings |= {
            "RAY_TMPDIR": str(self.folder),
            # Such a head sends one report even with statistics off.
            "RAY_USAGE_STATS_REPORT_URL": f"http://127.0.0.1:{free_port()}",
            "PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{self.folder / 'bare'}",
            "CAPBENCH_OWNER": "the-cluster",
            "PATH": "/usr/bin:/bin",
            "RAY_health_check_initial_delay_ms": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_timeout_ms": "3000",
            "RAY_health_check_failure_threshold": "4",
        }
        with (self.folder / "cluster.log").open("w") as log:
            self._process = subprocess.Popen(
                [_python_in(self.folder / "env"), "-P", __file__, str(self.folder)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                cwd=self.folder,
                env=users_environment(**settings, **environment),
                start_new_session=True,
            )
        self.address, self.dashboard = self._answer()

    def _answer(self):
        for line in self._process.stdout:
            if line.startswith("answer "):
                return json.loads(line.removeprefix("answer "))
        raise RuntimeError((self.folder / "cluster.log").read_text())

    def add_node(self, **resources):
        """Start another worker node. The keywords are those of Ray's `Cluster.add_node`."""
        self._order(json.dumps(resources))

    def kill_last_node(self):
        self._order("kill")

    def _order(self, line):
        print(line, file=self._process.stdin, flush=True)
        self._answer()

    def close(self):
        from capbench.execution.ray.silence import end_session

        end_session(self._process.pid)
        self._process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)


def _serve(folder):
    """Start the cluster, answer with its addresses, and then obey each line of standard input."""
    from ray.cluster_utils import Cluster

    def answer(value):
        print("answer", json.dumps(value), flush=True)

    def start_node(name, **options):
        (folder / name).mkdir()
        os.environ["TEST_NODE"] = name
        return cluster.add_node(
            object_store_memory=100 * 2**20,
            temp_dir=str(folder / name),
            dashboard_agent_listen_port=free_port(),
            **options,
        )

    port = free_port()
    if "enable_token_auth" in inspect.signature(Cluster).parameters:
        cluster = Cluster(enable_token_auth="RAY_AUTH_TOKEN" in os.environ)
    else:  # The lowest Ray that we allow lacks it.
        cluster = Cluster()
    start_node("head", num_cpus=1, include_dashboard=True, dashboard_port=port)
    workers = [start_node("w0", num_cpus=1)]
    answer([cluster.address, f"http://127.0.0.1:{port}"])
    for line in sys.stdin:
        if line.strip() == "kill":
            cluster.remove_node(workers[-1], allow_graceful=False)
        else:
            workers.append(start_node(f"w{len(workers)}", **json.loads(line)))
        answer(None)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
