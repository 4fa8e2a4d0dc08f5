"""Which rows stand on a setting, after all that was asked for and forgotten."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from capbench_tracking.inputs import EntryInputs, are_comparable
from capbench_tracking.records import (
    ANY_OWNER,
    Forgetting,
    OwnedLabel,
    PolicyRecord,
    Request,
    SettingRecord,
)
from capbench_tracking.store.experiment import Experiment


@dataclass(frozen=True, eq=False)
class Asked:
    """A policy as one request asked for it, on a setting or on any."""

    experiment: Experiment
    request: Request
    policy: PolicyRecord
    setting: SettingRecord | None = None

    @cached_property
    def inputs(self) -> EntryInputs:
        """The inputs that its plugins had in that run."""
        return self.experiment.inputs_for(self.request, self.policy, self.setting)

    def is_in_world_of(self, other: Request) -> bool:
        """Return whether its environment read the same as it did in the run of another request."""
        if self.setting is None or not self.setting.environment:
            return True
        others = self.experiment.inputs_for(other, self.policy, self.setting)
        return are_comparable(self.inputs.environment, others.environment)

    def is_asked_for_by(self, other: Request) -> bool:
        """Return whether another request has this label and version too, with the same inputs."""
        if (self.policy.label, self.policy.version) not in other.versions:
            return False
        return self.is_covered_by(Asked(self.experiment, other, self.policy, self.setting))

    def is_covered_by(self, other: "Asked") -> bool:
        """Return whether a row of the same version has the same inputs, and so stands for it."""
        has_same_policy = are_comparable(self.inputs.policy, other.inputs.policy)
        return has_same_policy and self.is_in_world_of(other.request)


class _Asking(NamedTuple):
    """A request, with the owner and the label of each row that was forgotten after it."""

    request: Request
    forgotten: frozenset[OwnedLabel]

    def is_forgotten(self, label: str) -> bool:
        if OwnedLabel(ANY_OWNER, label) in self.forgotten:
            return True
        return OwnedLabel(self.request.owner, label) in self.forgotten


class History:
    """A scenario's past, as one owner's board shows it to a viewer."""

    def __init__(
        self,
        experiment: Experiment,
        events: Sequence[Request | Forgetting],
        board_owner: str,
        viewer: str,
    ) -> None:
        """The `events` are newest first."""
        self._experiment = experiment
        askings = []
        forgotten = frozenset[OwnedLabel]()
        for event in events:
            if isinstance(event, Request):
                askings.append(_Asking(event, forgotten))
            elif event.owner in (viewer, board_owner):
                forgotten |= set(event.rows)
        # The board's owner comes first, and then the newest.
        askings.sort(key=lambda asking: asking.request.owner != board_owner)
        self._by_setting: defaultdict[str, list[_Asking]] = defaultdict(list)
        for asking in askings:
            for setting in asking.request.settings:
                self._by_setting[setting.id].append(asking)

    def standing(
        self, setting: SettingRecord, source: Request, *, everything: bool
    ) -> Iterator[Asked]:
        """Give each owner's newest version of each label, in the world that `source` met.

        A version that has been given a new label loses its old one. With `everything`, older
        versions and inputs and forgotten rows are there too.
        """
        used_labels: set[OwnedLabel] = set()
        newer = defaultdict[tuple[str, str], list[Asked]](list)  # by owner and version
        shown = defaultdict[tuple[str, str], list[Asked]](list)  # by label and version
        for asking in self._by_setting[setting.id]:
            request = asking.request
            policies = request.policies_on(setting.id)
            rows = [Asked(self._experiment, request, policy, setting) for policy in policies]
            rows = [row for row in rows if everything or row.is_in_world_of(source)]
            for row in rows:
                label = row.policy.label
                version = row.policy.version
                has_newer = OwnedLabel(request.owner, label) in used_labels
                is_gone = has_newer or asking.is_forgotten(label)
                if is_gone and not everything:
                    continue
                rivals = [*newer[request.owner, version], *shown[label, version]]
                if not any(map(row.is_covered_by, rivals)):
                    shown[label, version].append(row)
                    yield row
            for row in rows:
                used_labels.add(OwnedLabel(request.owner, row.policy.label))
                newer[request.owner, row.policy.version].append(row)
