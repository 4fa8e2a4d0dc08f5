"""All that one run is asked to do, resolved where the command is typed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capbench.errors import InputError
from capbench.execution.ray.shipping import archive_of
from capbench.parsing.seeds import parse_seeds
from capbench.runs import provenance
from capbench.runs.options import Options
from capbench.runs.plan import Plan, plan_of
from capbench.runs.sharing.trust import note_as_own
from capbench.scenario.loading import Overrides, Scenario, load_all
from capbench.scenario.overrides import parse_overrides
from capbench_tracking.store.location import Location, current_owner


@dataclass(frozen=True)
class Order:
    """`shipped` is the archive of code, once it has been made on the submitter's machine."""

    plans: list[Plan]
    location: Location
    options: Options
    shipped: bytes | None = None

    def archive(self) -> bytes:
        """The code that a cluster's nodes need."""
        codes = (plugin.code for plan in self.plans for plugin in plan.scenario.with_inner)
        return self.shipped or archive_of(codes)


def scenarios_of(given: Any, policies: Any, only: bool, seeds: Any, sets: Any) -> list[Scenario]:
    """The scenarios of a run, from its arguments as the command line or Python gives them."""
    names = _several(given)
    if not names or not all(isinstance(name, str | Path | Mapping) for name in names):
        raise InputError(
            "name at least one scenario: a file, a folder, a bundled name or a mapping"
        )
    asked = Overrides(
        policies=[dict(p) if isinstance(p, Mapping) else p for p in _several(policies or ())],
        only=only,
        seeds=None if seeds is None else parse_seeds(seeds),
        values=parse_overrides(sets),
    )
    return load_all(names, asked)


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def order_of(scenarios: Sequence[Scenario], location: Location, options: Options) -> Order:
    """The order for some scenarios, in the name of the current owner."""
    origin, owner = provenance.origin(), current_owner()
    plans = [plan_of(scenario, owner, origin) for scenario in scenarios]
    if not options.dry_run:
        codes = {plugin.code for scenario in scenarios for plugin in scenario.with_inner}
        note_as_own((source.text for code in codes for source in code.stored), location)
    return Order(plans, location, options)
