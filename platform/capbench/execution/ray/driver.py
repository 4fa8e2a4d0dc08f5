"""The program that is Ray's driver for a run. `own_driver` starts it and talks to it."""

import gc
import os
import queue
import shutil
import sys
import threading
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from capbench.errors import CapbenchError
from capbench.execution.ray.cpus import usable_cpus
from capbench.execution.ray.private_api import skip_needless_processes
from capbench.execution.ray.silence import end_session

_UNWRITTEN_BATCHES = 8
_OBJECT_STORE_BYTES = 256 * 2**20


def _connect(address: str, cpus: int | None, folder: str) -> None:
    import ray

    if address:
        ray.init(address, log_to_driver=False)
        return
    skip_needless_processes()
    ray.init(
        "local",
        num_cpus=cpus or usable_cpus(),
        include_dashboard=False,
        log_to_driver=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        _temp_dir=folder,
    )


def main(channel_fd: int) -> NoReturn:
    """Connect and say `ready`; then send the events of each list of work, until `done`."""
    os.set_inheritable(channel_fd, False)
    gc.set_threshold(100_000)  # collecting would take longer than receiving a large batch
    channel = Connection(channel_fd)
    address, setup, folder = channel.recv()
    inbox: queue.Queue[Any] = queue.Queue()
    outbox: queue.Queue[tuple[str, Any]] = queue.Queue(_UNWRITTEN_BATCHES)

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
        outbox.put(("ready", None))
        while works := inbox.get():
            for event in dispatcher.run(works, lambda status: outbox.put(("status", status))):
                outbox.put(("event", event))
            outbox.put(("done", None))
        sys.modules["ray"].shutdown()
        outbox.put(("left", None))
    except Exception as error:
        traceback.print_exc()
        if not str(error) and isinstance(error.__context__, Exception):  # as Ray 2.52 raises
            error = error.__context__
        name = "" if isinstance(error, CapbenchError) else f"{type(error).__name__}: "
        outbox.put(("error", f"{name}{error}"))
    listener.join()
    sys.exit()
