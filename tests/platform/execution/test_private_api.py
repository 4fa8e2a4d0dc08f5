"""If one of these fails, Ray has changed a part that it does not promise to keep."""

import inspect

import psutil

from capbench.execution.ray import private_api


def test_a_head_still_starts_the_processes_that_we_skip():
    from ray._private.node import Node

    for name in private_api.NEEDLESS_STARTS:
        assert f"self.{name}(" in inspect.getsource(Node)


def test_the_port_of_its_agent_is_still_a_parameter():
    from ray._private.parameter import RayParams

    assert "dashboard_agent_listen_port" in inspect.signature(RayParams).parameters


def test_memory_is_in_bytes():
    used, total = private_api.memory()
    assert psutil.Process().memory_info().rss / 2 < used < total <= psutil.virtual_memory().total


def test_the_store_of_statuses_takes_what_we_give_it():
    from ray.experimental import internal_kv

    inspect.signature(internal_kv._internal_kv_put).bind(b"key", b"value")
    for function in (internal_kv._internal_kv_get, internal_kv._internal_kv_del):
        inspect.signature(function).bind(b"key")
    assert inspect.signature(internal_kv._internal_kv_put).parameters["overwrite"].default is True
