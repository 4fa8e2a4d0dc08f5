"""Feeding a backlog to a Ray that this process is connected to."""

import io
import json
import pickle
import time
import uuid
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import ray
from ray import cloudpickle, exceptions

from capbench.errors import CapbenchError
from capbench.execution import archives, long_trials
from capbench.execution.backlog import Backlog, batch_seconds
from capbench.execution.long_trials import STATUS_SECONDS
from capbench.execution.ray import private_api, supervisor
from capbench.execution.tasks import (
    Batch,
    Event,
    Events,
    Needs,
    Outcome,
    RaySetup,
    Status,
    Task,
    Watcher,
)

_BY_VALUE = (supervisor, private_api, archives, long_trials)
_LOST = "A worker or its node was lost; its trials will run again."
_SPARE_TASKS = 4  # pending beyond twice what fits: what an autoscaler sees in an empty cluster


@dataclass
class _Cluster:
    """The resources of each live node."""

    nodes: list[dict[str, float]]

    def slots(self, needs: Needs) -> int:
        """How many batches with these needs run at once."""
        wanted = {"CPU": needs.cpus, "GPU": needs.gpus, "memory": needs.memory}
        return sum(
            int(min(node.get(name, 0) / amount for name, amount in wanted.items() if amount))
            for node in self.nodes
        )

    def whole_node(self, needs: Needs) -> int:
        """The CPUs of the largest node that meets the needs."""
        fitting = [node["CPU"] for node in self.nodes if _Cluster([node]).slots(needs)]
        return int(max(fitting, default=needs.cpus))


class Dispatcher:
    """It serves a driver of our own, or is itself the back end for a Ray that the caller keeps."""

    description = "the Ray that this program started"

    def __init__(self, setup: RaySetup) -> None:
        self._setup = setup
        self._site = ray.put(setup.site)
        # We retry, not Ray: it would run a batch again past a trial that kills its worker.
        self._task: Any = ray.remote(max_retries=0)(supervisor.run_batch)
        self._cluster = _Cluster([])
        self._lost_nodes: list[str] = []
        self._put = cache(ray.put)
        for module in _BY_VALUE:
            cloudpickle.register_pickle_by_value(module)

    def close(self) -> None:
        for module in _BY_VALUE:
            with suppress(ValueError):  # it was closed before
                cloudpickle.unregister_pickle_by_value(module)

    def run(self, tasks: Sequence[Task], watch: Watcher = lambda status: None) -> Events:
        """Closing the generator cancels what is in flight."""
        self._tasks, self._backlog, self._watch = tasks, Backlog(tasks), watch
        self._statuses: dict[Any, tuple[bytes, float]] = {}  # each task's key, and its start
        self._in_flight: dict[Any, Batch] = {}
        self._unmet: dict[Needs, float] = {}
        try:
            yield from self._events()
        finally:
            for reference in self._in_flight:
                ray.cancel(reference, force=True)

    def _events(self) -> Iterator[Event]:
        surveyed, alive = 0.0, dict[str, Any]()
        while self._in_flight or self._backlog.waiting():
            if time.monotonic() - surveyed > 1:
                before = alive
                alive = {n["NodeID"]: n["Resources"] for n in ray.nodes() if n["Alive"]}
                self._cluster, surveyed = _Cluster(list(alive.values())), time.monotonic()
                if lost := before.keys() - alive.keys():
                    self._lost_nodes += lost
                    yield from self._recall(alive)
                yield from self._report_unmet()
                self._report_long_trials()
            self._submit()
            ready, _ = ray.wait(list(self._in_flight), timeout=0.5)
            for reference in ready:
                yield from self._collect(reference)

    def _batches(self, needs: Needs) -> dict[Any, Batch]:
        return {r: t for r, t in self._in_flight.items() if self._tasks[t.task].needs == needs}

    def _report_unmet(self) -> Iterator[Event]:
        setup = self._setup
        flying = (self._tasks[batch.task].needs for batch in self._in_flight.values())
        for needs in {*self._backlog.waiting(), *flying}:
            too_many = setup.cpus is not None and needs.cpus > setup.cpus
            if self._cluster.slots(needs) and not too_many:
                self._unmet.pop(needs, None)
                continue
            cause = f"the run may use only {setup.cpus}" if too_many else "no node has that"
            cause = f"a task needs {needs}, and {cause}"
            patience = 0 if too_many or setup.embedded else setup.patience
            if needs not in self._unmet and patience:
                yield f"Waiting up to {patience:.0f} s for a node to join: {cause}."
            if time.monotonic() - self._unmet.setdefault(needs, time.monotonic()) >= patience:
                batches = self._batches(needs)
                for reference in batches:
                    ray.cancel(reference, force=True)
                    self._drop(reference)
                yield from self._backlog.refuse(needs, list(batches.values()), f"not run: {cause}")

    def _report_long_trials(self) -> None:
        for reference, batch in self._in_flight.items():
            is_long = time.monotonic() - self._statuses[reference][1] > STATUS_SECONDS
            if is_long and (found := self._reported(reference)):
                self._watch(Status(batch.task, *found[1:]))

    def _reported(self, reference: Any) -> list[Any]:
        """A task's node, seed, round, clock and stack. Empty if it has not begun."""
        return list(json.loads(private_api.get_status(self._statuses[reference][0]) or "[]"))

    def _drop(self, reference: Any) -> Batch:
        private_api.delete_status(self._statuses.pop(reference)[0])
        return self._in_flight.pop(reference)

    def _recall(self, alive: Container[str]) -> Iterator[Event]:
        """Take back every batch that is not known to be on a live node.

        If a node is cut off and not dead, Ray would wait many more minutes for its batches.
        """
        for reference in list(self._in_flight):
            found = self._reported(reference)
            if found and found[0] in alive:
                continue
            ray.cancel(reference, force=True)
            batch = self._drop(reference)
            if found:
                yield _LOST
                yield from self._backlog.lose(batch, "its node was lost every time that it ran")
            else:
                self._backlog.give_back(batch)

    def _submit(self) -> None:
        # An embedded Ray has only the CPUs that we may use, so batches can queue in it.
        most = None if self._setup.embedded else self._setup.cpus
        for needs in self._backlog.waiting():
            slots = self._cluster.slots(needs)
            spare = 0 if self._setup.embedded else _SPARE_TASKS
            room = 2 * slots + spare - len(self._batches(needs))
            if most is not None:
                flying = [self._tasks[batch.task].needs for batch in self._in_flight.values()]
                used = sum(n.cpus for n in flying if n == needs or n not in self._unmet)
                room = min(room, (most - used) // needs.cpus)
                slots = min(slots, most // needs.cpus)
            while room > 0 and needs in self._backlog.waiting():
                self._start(self._backlog.take(needs, max(slots, 1)), needs, slots)
                room -= 1

    def _start(self, batch: Batch, needs: Needs, slots: int) -> None:
        task, key = self._tasks[batch.task], f"capbench/{uuid.uuid4()}".encode()
        terms = {
            **needs._asdict(),
            "seeds": batch.seeds,
            "budget": 2 * batch_seconds(slots, needs),
            "timeout": self._setup.timeout or task.timeout,
            "process": task.process,
            "status": key,
            "dead metrics": self._backlog.dead_metrics(batch),
        }
        # Ray may have asked a silent node for a worker. A task like the earlier ones would wait
        # minutes for that answer, and one that rules the node out is not like them.
        elsewhere = {"ray.io/node-id": f"!in({','.join(self._lost_nodes)})"}
        reference = self._task.options(
            label_selector=elsewhere if self._lost_nodes else None,
            num_cpus=self._cluster.whole_node(needs) if batch.alone else needs.cpus,
            num_gpus=needs.gpus,
            memory=needs.memory or None,
        ).remote(self._site, terms, task.entry, *(d and self._put(d) for d in task.data))
        self._in_flight[reference], self._statuses[reference] = batch, (key, time.monotonic())

    def _collect(self, reference: Any) -> Iterator[Event]:
        batch = self._drop(reference)
        try:
            pickled, death, printed = ray.get(reference)
        except exceptions.OutOfMemoryError:
            yield from self._backlog.lose(batch, "it ran out of memory", memory=True)
        except exceptions.RayTaskError as error:
            raise CapbenchError(str(error.cause)) from None
        except exceptions.RuntimeEnvSetupError as error:
            raise CapbenchError(f"a node could not set up the job: {error}") from None
        except exceptions.RayError as error:
            yield _LOST
            cause = f"its worker died every time that it ran ({type(error).__name__})"
            yield from self._backlog.lose(batch, cause)
        else:
            outcomes, dead = _outcomes(batch.seeds, pickled, death)
            yield from self._backlog.finish(batch, outcomes, printed, dead)


def _outcomes(
    seeds: list[int], pickled: bytes, death: supervisor.Death | None
) -> tuple[list[Outcome], dict[str, str]]:
    """Also the error of a metric that ended the process after the next trial, by its version."""
    outcomes, stream = list[Outcome](), io.BytesIO(pickled)
    with suppress(EOFError, pickle.UnpicklingError):  # a kill may have cut the last one short
        while True:
            outcomes.append(Outcome._make(pickle.load(stream)))
    if death is None or len(outcomes) == len(seeds):
        return outcomes, {}
    seed, (status, seconds, reached, error, metric) = seeds[len(outcomes)], death
    if metric:
        return outcomes, {metric: error}
    where = f"seed {seed}, round {reached}" if reached else f"seed {seed}"
    return [*outcomes, Outcome(seed, status, {"seconds": seconds}, f"{where}: {error}")], {}
