"""The program that is Ray's driver for a run. `own_driver` starts it and talks to it."""

import gc
import math
import os
import queue
import shutil
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from capbench.errors import CapbenchError
from capbench.execution.ray.private_api import prepare_to_embed
from capbench.execution.ray.silence import end_session
from capbench.execution.tasks import Batch

_QUOTAS = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}  # version 2, and 1


def _quotas() -> Iterator[float]:
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in _QUOTAS.keys() & controllers.split(","):
            for group in (Path(path), *Path(path).parents):
                folder = Path("/sys/fs/cgroup", controller, group.relative_to("/"))
                with suppress(OSError, ValueError):  # no such file, or the quota "max"
                    words = " ".join((folder / name).read_text() for name in _QUOTAS[controller])
                    quota, period = map(int, words.split())
                    yield quota / period if quota > 0 else math.inf


def usable_cpus() -> int:
    """Ray by itself heeds neither affinity nor a nested cgroup's quota."""
    if not hasattr(os, "sched_getaffinity"):
        return os.cpu_count() or 1
    return max(1, int(min([len(os.sched_getaffinity(0)), *_quotas()])))


_UNWRITTEN_TRIALS = 20_000  # then no more are started
_OBJECT_STORE_BYTES = 256 * 2**20


class Outbox:
    """Messages for the run. Batches of one task that wait together become one.

    Most of the cost of a write is the same for any size. So a writer that falls behind catches up.
    """

    def __init__(self) -> None:
        self._waiting: dict[object, tuple[str, Any]] = {}  # oldest first
        self._trials, self._changed = 0, threading.Condition()

    def put(self, kind: str, body: Any = None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self._trials < _UNWRITTEN_TRIALS)
            key: Any = object()
            if isinstance(body, Batch):
                key, self._trials = body.task, self._trials + len(body.outcomes)
                _, first = self._waiting.get(key, ("", Batch(key, [])))
                outcomes, printed = [*first.outcomes, *body.outcomes], first.printed + body.printed
                body = Batch(key, [outcome.seed for outcome in outcomes], outcomes, printed)
            self._waiting[key] = kind, body
            self._changed.notify_all()

    def get(self) -> tuple[str, Any]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            kind, body = self._waiting.pop(next(iter(self._waiting)))
            self._trials -= len(body.outcomes) if isinstance(body, Batch) else 0
            self._changed.notify_all()
            return kind, body


def _connect(address: str, cpus: int | None, folder: str) -> None:
    import ray

    if address:
        ray.init(address, log_to_driver=False)
        return
    prepare_to_embed()
    ray.init(
        "local",
        num_cpus=cpus or usable_cpus(),
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=folder,
    )


def main(channel_fd: int) -> NoReturn:
    """Connect and say `ready`; then send the events of each list of tasks, until `done`."""
    os.set_inheritable(channel_fd, False)
    gc.set_threshold(100_000)  # collecting would take longer than receiving a large batch
    channel = Connection(channel_fd)
    address, setup, folder = channel.recv()
    inbox: queue.Queue[Any] = queue.Queue()
    outbox = Outbox()

    def listen() -> NoReturn:
        # The channel closes however the run ends, `kill -9` included.
        with suppress(EOFError, OSError):
            while True:
                inbox.put(channel.recv())
        end_session(os.getpid())
        shutil.rmtree(folder, ignore_errors=True)
        os.killpg(0, 9)
        os._exit(0)

    def send() -> None:
        with suppress(OSError):
            while True:
                channel.send(outbox.get())

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    threading.Thread(target=send, daemon=True).start()
    try:
        _connect(address, setup.cpus, folder)
        from capbench.execution.ray.dispatch import Dispatcher

        dispatcher = Dispatcher(setup)
        outbox.put("ready")
        while tasks := inbox.get():
            for event in dispatcher.run(tasks, partial(outbox.put, "status")):
                outbox.put("event", event)
            outbox.put("done")
        sys.modules["ray"].shutdown()
        outbox.put("left")
    except Exception as error:
        traceback.print_exc()
        if not str(error) and isinstance(error.__context__, Exception):  # as Ray 2.52 raises
            error = error.__context__
        name = "" if isinstance(error, CapbenchError) else f"{type(error).__name__}: "
        outbox.put("error", f"{name}{error}")
    listener.join()
    sys.exit()
