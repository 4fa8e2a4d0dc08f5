"""All that we use of Ray which is not public. A test fails if Ray changes it.

It travels to the workers by value. Ray is imported late, since that takes a second.
"""

from functools import partialmethod

# The API server, the autoscaler and the forwarder of logs serve nothing that we use, and take most
# of Ray's time to start.
NEEDLESS_STARTS = ("start_api_server", "start_monitor", "start_log_monitor")


def prepare_to_embed() -> None:
    """Call it before starting an embedded Ray."""
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    for name in NEEDLESS_STARTS:
        setattr(Node, name, lambda *args, **kwargs: None)
    # By default this port is fixed, and a head that starts beside us could then never take a job.
    RayParams.__init__ = partialmethod(RayParams.__init__, dashboard_agent_listen_port=0)  # type: ignore[method-assign, assignment]


def memory() -> tuple[int, int]:
    """The bytes in use and in all, just as Ray's own guard measures them."""
    from ray._common.utils import get_system_memory
    from ray._private.utils import get_used_memory

    return get_used_memory(), get_system_memory()


def put_status(key: bytes, value: bytes) -> None:
    """A running task has no public way to tell its driver anything, short of an actor."""
    from ray.experimental.internal_kv import _internal_kv_put

    _internal_kv_put(key, value)


def get_status(key: bytes) -> bytes:
    """Empty if there is none."""
    from ray.experimental.internal_kv import _internal_kv_get

    return bytes(_internal_kv_get(key) or b"")


def delete_status(key: bytes) -> None:
    from ray.experimental.internal_kv import _internal_kv_del

    _internal_kv_del(key)
