"""A real `mlflow server` on loopback that can go away and come back."""

import os
import shutil
import signal
import subprocess
import sys

import requests

from capbench_tracking.store.quiet import OFFLINE
from commands import until, users_environment
from ray_cluster import free_port


class TrackingServer:
    def __init__(self, folder, empty_store, *flags, via=(), **environment):
        self._flags, self._via, self._environment = flags, via, environment
        shutil.copy(empty_store / "mlflow.db", folder)
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._process = None

    def start(self):
        command = [
            *self._via,
            sys.executable,
            "-m",
            "mlflow",
            "server",
            "--workers",
            "1",
            *self._flags,
        ]
        command += ["--backend-store-uri", "sqlite:///mlflow.db", "--port", str(self.port)]
        with (self.folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=users_environment(
                    **OFFLINE, **self._environment, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"
                ),
                start_new_session=True,
            )

    def wait(self):
        def answers():
            assert self._process.poll() is None, (self.folder / "server.log").read_text()
            try:
                return requests.get(f"{self.url}/health", timeout=2).ok
            except requests.RequestException:
                return False

        until(answers)

    def __enter__(self):
        self.start()
        self.wait()
        return self

    def __exit__(self, *error):
        self.kill()

    def kill(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
