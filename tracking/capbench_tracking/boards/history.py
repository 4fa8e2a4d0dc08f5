"""Which versions stand on a board, after all that has been requested and forgotten."""

from collections.abc import Iterator, Sequence

from capbench_tracking.records import Forgetting, PolicyRecord, Request

Asked = tuple[Request, PolicyRecord]


class History:
    """A scenario's past, newest first, as the board of the request `latest` shows it."""

    def __init__(self, events: Sequence[Request | Forgetting], latest: Request, viewer: str):
        self._owner = latest.owner
        self._requests: list[Request] = []
        self._asking: dict[str, list[tuple[Request, frozenset[tuple[str, str]]]]] = {}
        self._outdated: dict[tuple[str, str, str], bool] = {}
        forgotten = frozenset[tuple[str, str]]()
        for event in events:
            if isinstance(event, Request):
                self._requests.append(event)
                for setting in event.settings:
                    self._asking.setdefault(setting.id, []).append((event, forgotten))
            elif event.owner in (viewer, latest.owner):
                forgotten |= set(event.rows)

    def standing(self, setting_id: str, everything: bool) -> Iterator[Asked]:
        """Each owner's newest version of each label. A relabelled version drops its old label."""
        labels: set[tuple[str, str]] = set()
        versions: set[tuple[str, str]] = set()
        rows: set[tuple[str, str]] = set()
        own_first = sorted(self._asking[setting_id], key=lambda each: each[0].owner != self._owner)
        for request, forgotten in own_first:
            owner = request.owner
            for policy in request.policies:
                is_gone = (owner, policy.label) in labels or not forgotten.isdisjoint(
                    [(owner, policy.label), ("", policy.label)]
                )
                if (is_gone and not everything) or (owner, policy.version) in versions:
                    continue
                if (policy.label, policy.version) not in rows:
                    rows.add((policy.label, policy.version))
                    yield request, policy
            labels.update((owner, policy.label) for policy in request.policies)
            versions.update((owner, policy.version) for policy in request.policies)

    def is_outdated(self, owner: str, policy: PolicyRecord) -> bool:
        """Whether the same policy has since been run with other code, or other inputs."""
        key = owner, policy.version, policy.origin
        if key not in self._outdated:
            found = (
                [other for other in request.policies if policy.is_one_policy_with(other)]
                for request in self._requests
                if request.owner in (owner, self._owner)
            )
            newest = next(filter(None, found), [policy])
            has_other_code = not any(map(policy.has_code_of, newest))
            self._outdated[key] = has_other_code or self._has_changed_since(owner, policy)
        return self._outdated[key]

    def _has_changed_since(self, owner: str, policy: PolicyRecord) -> bool:
        """Whether a check found a change in the policy after this version was last asked for."""
        for request in self._requests:
            if request.owner not in (owner, self._owner):
                continue
            same = {other.version for other in request.policies if policy.is_one_policy_with(other)}
            if policy.version in same:
                return False
            if not same.isdisjoint(request.changed):
                return True
        return False
