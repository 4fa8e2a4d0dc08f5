"""All that we use of Ray which is not public. A test fails if Ray changes it.

This module travels to the workers by value. It imports Ray late, since that takes a second.
"""

from functools import partialmethod
from typing import NamedTuple

# The API server, the autoscaler and the forwarder of logs serve nothing that we use, and take most
# of Ray's time to start.
NEEDLESS_STARTS = ("start_api_server", "start_monitor", "start_log_monitor")


class NodeMemory(NamedTuple):
    """The memory of a node, in bytes."""

    used: int
    total: int


def prepare_to_embed() -> None:
    """Keep the Ray that this process starts next from starting what we do not need."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    for method_name in NEEDLESS_STARTS:
        setattr(Node, method_name, lambda *args, **kwargs: None)
    # By default this port is fixed, and a head that starts beside us could then never take a job.
    with_any_port = partialmethod(RayParams.__init__, dashboard_agent_listen_port=0)
    RayParams.__init__ = with_any_port  # type: ignore[method-assign, assignment]


def node_memory() -> NodeMemory:
    """Measure this node's memory just as Ray's own guard does."""
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_used_memory

    return NodeMemory(used=get_used_memory(), total=get_system_memory())


def put_value(key: bytes, value: bytes) -> None:
    """Set a value in the cluster's key-value store.

    A running task has no public way to tell its driver anything, short of an actor.
    """
    from ray.experimental.internal_kv import _internal_kv_put

    _internal_kv_put(key, value)


def get_value(key: bytes) -> bytes:
    """Return a value of the cluster's key-value store, which is empty if there is none."""
    from ray.experimental.internal_kv import _internal_kv_get

    return bytes(_internal_kv_get(key) or b"")


def delete_value(key: bytes) -> None:
    """Remove a value from the cluster's key-value store."""
    from ray.experimental.internal_kv import _internal_kv_del

    _internal_kv_del(key)
