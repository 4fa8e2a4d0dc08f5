"""A real head and worker node on loopback. Run as a program, it takes orders on standard input."""

import inspect
import json
import os
import re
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
    """Above Ray's workers' and below those that the system hands out, so that it stays free."""
    while True:
        port = 20_000 + secrets.randbelow(12_000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def _python_in(folder):
    """A virtual environment that only points to our libraries, since `--pip` copies it whole."""
    venv.create(folder, symlinks=True)
    (site,) = folder.glob("lib/*/site-packages")
    (site / "ours.pth").write_text(sysconfig.get_paths()["purelib"])
    return folder / "bin" / "python"


class RayCluster:
    """Its nodes cannot import capbench, and its Python is not on their path."""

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
        self.client = {k: v for k, v in settings.items() if re.match("RAY_(?!AUTH_MODE)", k)}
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

    def order(self, what):
        print(what, file=self._process.stdin, flush=True)
        return self._answer()

    def close(self):
        from capbench.execution.ray.silence import end_session

        end_session(self._process.pid)
        self._process.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)


def _serve(folder):
    from ray.cluster_utils import Cluster

    def answer(value):
        print("answer", json.dumps(value), flush=True)

    def node(name, **options):
        (folder / name).mkdir()
        os.environ["TEST_NODE"] = name
        return cluster.add_node(
            object_store_memory=100 * 2**20,
            temp_dir=str(folder / name),
            dashboard_agent_listen_port=free_port(),
            **options,
        )

    port = free_port()
    optional = inspect.signature(Cluster).parameters.keys() & {"enable_token_auth"}
    cluster = Cluster(**dict.fromkeys(optional, "RAY_AUTH_TOKEN" in os.environ))
    node("head", num_cpus=1, include_dashboard=True, dashboard_port=port)
    workers = [node("w0", num_cpus=1)]
    answer([cluster.address, f"http://127.0.0.1:{port}"])
    for line in sys.stdin:
        if line.strip() == "kill":
            cluster.remove_node(workers[-1], allow_graceful=False)
        else:
            workers.append(node(f"w{len(workers)}", **json.loads(line)))
        answer(None)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
