"""The flags of a run that say where its trials are played and stored."""

import os
import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from capbench.common.values import one_of, real, set_checked, whole
from capbench.errors import InputError, argument
from capbench.execution.local import ThisProcess
from capbench.execution.ray.own_driver import OwnDriver
from capbench.execution.ray.protocol import Site
from capbench.execution.ray.settings import RaySetup
from capbench.execution.ray.shipping import archive_of
from capbench.execution.tasks import Backend
from capbench.scenario.scenario import Scenario
from capbench_tracking.store.location import Location, patience

_TRIAL_RUN_SEEDS = 100


@dataclass(frozen=True, kw_only=True)
class Options:
    """None leaves a choice to the environment or the default."""

    location: Location = field(default_factory=Location.of)
    backend: str = "ray"
    address: str | None = None
    cpus: int | None = None
    timeout: float | None = None
    force: bool = False
    trial_runs: bool | None = None
    dry_run: bool = False
    shipped: bytes | None = None  # the code that a submitted job has brought with it

    def __post_init__(self) -> None:
        one_of(argument("--backend"), self.backend, ("ray", "local"))
        if self.cpus is not None:
            set_checked(self, cpus=whole(argument("--cpus"), self.cpus, 1, 10**6))
        if self.timeout is not None and real(argument("--timeout"), self.timeout) <= 0:
            raise InputError(f"{argument('--timeout')} must be above 0 seconds")
        for flag, value in (("--timeout", self.timeout), ("--address", self.address)):
            if self.backend == "local" and value:
                raise InputError(
                    f"{argument('--backend')} local runs in this process, "
                    f"and so takes no {argument(flag)}"
                )

    def wants_trial_runs(self, seeds: int) -> bool:
        return seeds <= _TRIAL_RUN_SEEDS if self.trial_runs is None else self.trial_runs


def open_backend(options: Options, scenarios: Sequence[Scenario]) -> Backend:
    """The back end that the options choose, with the code that some scenarios need.

    A cluster that is not there fails now, before anything is stored.
    """
    if options.backend == "local" or options.dry_run:
        return ThisProcess()
    ray = sys.modules.get("ray")
    callers = not options.address and ray is not None and ray.is_initialized()
    address = (options.address or os.environ.get("RAY_ADDRESS", "")).strip()
    address = "" if address == "local" else address
    embedded = not callers and not address
    site = Site(
        run_id=uuid.uuid4().hex,
        folder=os.getcwd(),
        environment={},
        import_path=[os.path.abspath(entry) for entry in sys.path] if embedded else None,
        code_archive=None if embedded else options.shipped or archive_of(scenarios),
    )
    setup = RaySetup(site, embedded, options.cpus, options.timeout, patience())
    if callers:
        from capbench.execution.ray.dispatch import Dispatcher

        return Dispatcher(setup)
    driver = OwnDriver(address, setup)
    has_users_code = any(plugin.is_users for scenario in scenarios for plugin in scenario.plugins)
    if has_users_code or options.force or options.location.is_new:  # then Ray will have work
        driver.start()
    return driver
