"""A real `mlflow server` on loopback that can go away and come back."""

import os
import shutil
import signal
import subprocess
import sys

import requests

from capbench_tracking.store.connection import OFFLINE
from commands import until, users_environment
from ray_cluster import free_port


class TrackingServer:
    def __init__(self, folder, empty_store):
        shutil.copy(empty_store / "mlflow.db", folder)
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._process = None

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
        command += ["--backend-store-uri", "sqlite:///mlflow.db", "--port", str(self.port)]
        with (self.folder / "server.log").open("a") as log:
            self._process = subprocess.Popen(
                command,
                stdout=log,
                stderr=log,
                cwd=self.folder,
                env=users_environment(**OFFLINE, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false"),
                start_new_session=True,
            )

    def wait(self):
        def answers():
            try:
                return requests.get(f"{self.url}/health", timeout=2).ok
            except requests.RequestException:
                return False

        until(answers)

    def kill(self):
        os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
