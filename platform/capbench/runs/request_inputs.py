"""The inputs that are stored with a request. They decide which stored trials count for it."""

from collections.abc import Iterator, Sequence

from capbench.execution.entry import Entry
from capbench.plugins.plugin import Plugin
from capbench.runs.inputs import CurrentInputs
from capbench.runs.plan import Plan
from capbench_tracking.inputs import EntryInputs, InputKind, Inputs, InputsByVersion
from capbench_tracking.store.experiment import Experiment

_UNREPEATABLE = InputKind.UNSEEN.named("gives another result on every play")


def entry_inputs(entry: Entry, inputs: InputsByVersion) -> EntryInputs:
    """Pick out the inputs of an entry's plugins."""
    environment = next((plugin.version for plugin in entry.setting.plugins), "")
    metrics = [metric.version for metric in entry.metrics]
    return EntryInputs.pick(inputs, entry.policy.version, environment, metrics)


class RequestInputs:
    """The inputs of one plan's plugins: those of earlier requests that still hold, and new ones.

    Attributes:
        by_version: has a key for each user's plugin of the plan.
    """

    def __init__(self, plan: Plan, experiment: Experiment) -> None:
        self._plan = plan
        self._plugins = {p.version: p for p in plan.scenario.plugins if p.is_users}
        self.by_version: dict[str, dict[str, str]] = {version: {} for version in self._plugins}
        # For each version, its inputs in each earlier request. The owner's newest come first.
        self._earlier: dict[str, list[Inputs]] = {version: [] for version in self._plugins}
        requests = experiment.requests() if self._plugins else []
        for request in sorted(requests, key=lambda other: other.owner != plan.request.owner):
            if not self._plugins.keys().isdisjoint(request.plugin_versions):
                self._add_earlier(experiment.inputs_of(request))

    def _add_earlier(self, inputs: InputsByVersion) -> None:
        for version in self._plugins.keys() & inputs.keys():
            self._earlier[version].append(inputs[version])

    def to_look_at(self) -> Iterator[tuple[Entry, dict[str, set[str]]]]:
        """Give each entry with the names of all that its plugins have ever read, by version."""
        names = {version: set().union(*earlier) for version, earlier in self._earlier.items()}
        return ((entry, names) for entry in self._plan.entries)

    def keep_unchanged(self, current: CurrentInputs) -> None:
        """Take over the earlier inputs that are the same now.

        What else was looked at is not stored: a colleague's trial may have named a private file.
        """
        for version, plugin in self._plugins.items():
            for earlier in self._earlier[version]:
                self.by_version[version] |= current.unchanged(plugin, earlier)
            if self._earlier[version]:
                current.tell_of_changes(plugin, self._earlier[version][0])

    def add(self, inputs: InputsByVersion) -> bool:
        """Take in what some trials have read, and say whether any of it is new."""
        has_grown = False
        for version in self._plugins.keys() & inputs.keys():
            has_grown |= not inputs[version].items() <= self.by_version[version].items()
            self.by_version[version] |= inputs[version]
        return has_grown

    def is_known_to_vary(self, plugin: Plugin) -> bool:
        """Whether an earlier run saw a plugin give two results for one seed."""
        return any(_UNREPEATABLE in earlier for earlier in self._earlier.get(plugin.version, ()))


def as_unrepeatable(plugins: Sequence[Plugin], current: CurrentInputs) -> InputsByVersion:
    """Return the inputs that tell later runs not to reuse some plugins' trials."""
    return {plugin.version: {_UNREPEATABLE: current.this_run} for plugin in plugins}
