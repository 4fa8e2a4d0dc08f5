"""The Ray task. It has a batch played in a sandbox process, and outlives whatever happens there.

Ray cannot limit a task's time, nor say which seed of a batch killed a worker. Each plugin has a
sandbox of its own, which stays between batches, so a worker imports and compiles it only once.

This module travels to the workers by value, because capbench need not be installed on a node. So
it imports only the standard library and the other modules in `launching.BY_VALUE`.
"""

import math
import re
import socket
import sys
from typing import NamedTuple

from capbench.execution.archives import unpack
from capbench.execution.ray.following import BatchFollower, report_progress
from capbench.execution.ray.protocol import Fields, News, Order, Receipt, Request, Site
from capbench.execution.ray.sandbox_handle import SandboxHandle

_MOST_SANDBOXES = 4  # A worker keeps this many.


class _Tenancy(NamedTuple):
    """The run that a sandbox serves, and the resources that it was started with."""

    run_id: str
    cpus: int
    gpus: float
    memory: int


class _SandboxKey(NamedTuple):
    """A sandbox may play every batch that has its key."""

    tenancy: _Tenancy
    process: str


# These are this worker's sandboxes between two batches, the most recently used last.
_idle_sandboxes: dict[_SandboxKey, SandboxHandle] = {}


def run_batch(
    site_fields: Fields, order_fields: Fields, pickled_entry: bytes, *data_archives: bytes
) -> Fields:
    """Have a sandbox play an `Order` at a `Site`, and return the fields of the `Receipt`.

    Each plugin's data is an argument of its own, so that Ray sends it to a node only once.
    """
    site = Site(*site_fields)
    order = Order(*order_fields)
    report_progress(order)

    tenancy = _Tenancy(site.run_id, order.cpus, order.gpus, order.memory)
    key = _SandboxKey(tenancy, order.process)
    _make_room_for(key)
    folders = [unpack(archive) for archive in data_archives]
    request = Request(pickled_entry, folders, order.seeds, order.budget, order.dead_metrics)
    sandbox = _sandbox_playing(request, key, site, order)
    try:
        batch_end = BatchFollower(sandbox, order).wait_for_end()
    except BaseException:
        sandbox.end()
        raise

    if batch_end.sandbox_is_usable:
        if order.gpus or order.memory:
            sandbox.end()  # Ray gives those to another task as soon as we return.
        else:
            _idle_sandboxes[key] = sandbox
    death_fields = None if batch_end.death is None else tuple(batch_end.death)
    return tuple(Receipt(sandbox.take_outcomes(), death_fields, sandbox.take_printed()))


def _make_room_for(key: _SandboxKey) -> None:
    """End the sandboxes of other runs or resources, and one more if there would be too many."""
    for idle_key in list(_idle_sandboxes):
        if idle_key.tenancy != key.tenancy:
            _idle_sandboxes.pop(idle_key).end()
    if key not in _idle_sandboxes and len(_idle_sandboxes) >= _MOST_SANDBOXES:
        # Entries take turns, so the most recently used is the last to be needed again.
        _, sandbox = _idle_sandboxes.popitem()
        sandbox.end()


def _sandbox_playing(request: Request, key: _SandboxKey, site: Site, order: Order) -> SandboxHandle:
    """Return a sandbox that has accepted a request: the idle one with this key, or a new one."""
    idle_sandbox = _idle_sandboxes.pop(key, None)
    if idle_sandbox is not None:
        if _accepts(idle_sandbox, request):
            return idle_sandbox
        idle_sandbox.end()  # It may have left for want of work.

    new_sandbox = SandboxHandle(site, order)
    if _accepts(new_sandbox, request):
        return new_sandbox
    new_sandbox.end()
    raise RuntimeError(_why_it_cannot_start(new_sandbox.take_printed()))


def _accepts(sandbox: SandboxHandle, request: Request) -> bool:
    sandbox.send(request)
    return sandbox.receive(deadline=math.inf).news is News.ACCEPTED


def _why_it_cannot_start(printed: str) -> str:
    """Explain in one line why a new sandbox died, from what it printed."""
    node = f"the node {socket.gethostname()}"
    last_line = printed.strip().rpartition("\n")[2]
    missing_module = re.search(r"No module named '(\w+)", last_line)
    if missing_module:
        advice = f"Install capbench's dependencies for {sys.executable}"
        return f"{node} lacks {missing_module[1]}. {advice}"
    return f"capbench cannot start on {node}, with {sys.executable}: {last_line}"
