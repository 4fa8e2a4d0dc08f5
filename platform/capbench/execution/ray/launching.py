"""Starting `supervisor.run_batch` as a Ray task, on workers that may lack capbench."""

from contextlib import suppress
from functools import cache
from typing import Any, TypeAlias

import ray
from ray import cloudpickle

from capbench.execution import archives, long_trials
from capbench.execution.ray import (
    following,
    memory_guard,
    private_api,
    protocol,
    sandbox_handle,
    supervisor,
)
from capbench.execution.ray.protocol import Fields, Order, Site
from capbench.execution.tasks import Task

BY_VALUE = (
    archives,
    following,
    long_trials,
    memory_guard,
    private_api,
    protocol,
    sandbox_handle,
    supervisor,
)
"""The modules whose code a worker runs. Ray sends that code itself, and not just its name."""

ReceiptRef: TypeAlias = "ray.ObjectRef[Fields]"
"""Ray's handle on a started task, which gives the fields of a `Receipt`."""


class Launcher:
    """Starts Ray tasks at one site, until it is closed."""

    def __init__(self, site: Site) -> None:
        self._site_ref = ray.put(tuple(site))
        # We retry, and not Ray: it would run a batch again past a trial that kills its worker.
        # Ray's types do not cover a function with any number of arguments.
        self._run_batch: Any = ray.remote(max_retries=0)(supervisor.run_batch)
        self._put_once = cache(ray.put)
        self._lost_node_ids: list[str] = []
        for module in BY_VALUE:
            cloudpickle.register_pickle_by_value(module)

    def close(self) -> None:
        for module in BY_VALUE:
            with suppress(ValueError):  # It has been closed before.
                cloudpickle.unregister_pickle_by_value(module)

    def rule_out(self, node_ids: set[str]) -> None:
        """Keep all later tasks off some nodes that have been lost.

        Ray may have asked a silent node for a worker. A task like the earlier ones would wait
        minutes for that answer, and one that rules the node out is not like them.
        """
        self._lost_node_ids += node_ids

    def launch(self, task: Task, order: Order, reserved_cpus: int) -> ReceiptRef:
        """Start a Ray task that plays an order. It may reserve more CPUs than the order uses."""
        label_selector = None
        if self._lost_node_ids:
            label_selector = {"ray.io/node-id": f"!in({','.join(self._lost_node_ids)})"}
        run_batch = self._run_batch.options(
            label_selector=label_selector,
            num_cpus=reserved_cpus,
            num_gpus=order.gpus,
            memory=order.memory or None,
        )
        data = [self._put_once(archive) if archive else archive for archive in task.data]
        reference: ReceiptRef = run_batch.remote(self._site_ref, tuple(order), task.entry, *data)
        return reference
