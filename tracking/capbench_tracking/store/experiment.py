"""A scenario's experiment: its requests and its entries."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from capbench_tracking.records import PolicyRecord, Request, SettingRecord
from capbench_tracking.store.connection import Connection
from capbench_tracking.store.entry import Entry
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.runs import KIND, Run

_SETTING, _VERSION = "capbench.setting_id", "capbench.version"
_CHECKSUM = "capbench.checksum"
READY = "capbench.ready"  # the last thing written to a new request or trial run

EntryKey = tuple[str, str]
"""A setting's id and a policy's version."""


def entry_params(setting: SettingRecord, policy: PolicyRecord) -> dict[str, Any]:
    """What defines an entry, as MLflow parameters."""
    return {
        "policy": policy.name,
        "version": policy.version,
        "setting_id": setting.id,
        "horizon": setting.horizon,
        **setting.values,
        **{f"params.{key}": value for key, value in policy.params.items()},
    }


class Experiment:
    """Only hashes and our own words go into MLflow's queries, never a user's text."""

    def __init__(self, connection: Connection, found: Any, scenario: str) -> None:
        self.connection = connection
        self.id: str = found.experiment_id
        self.scenario = scenario
        self._tags: dict[str, str] = dict(found.tags)
        self._entries: dict[EntryKey, Entry] = {}
        self._requests: dict[str, Request | None] = {}

    def runs(self, where: str) -> list[Run]:
        """The runs that match a filter, oldest first."""
        found = self.connection.pages(self.connection.client.search_runs, [self.id], where)
        runs = [Run(self.connection, run) for run in found]
        return sorted(runs, key=lambda run: (run.started, run.id))

    def tag(self, key: str, value: str) -> None:
        if self._tags.get(key) != value:
            self.connection.call(self.connection.client.set_experiment_tag, self.id, key, value)
            self._tags[key] = value

    def _request_runs(self) -> list[Run]:
        return self.runs(f"tags.`{KIND}` = 'request' AND tags.`{READY}` = 'yes'")

    def requests(self) -> list[Request]:
        """Every request, newest first."""
        runs = self._request_runs()
        for run in runs:
            if run.id not in self._requests:
                self._requests[run.id] = self._read_request(run)
        return [request for run in reversed(runs) if (request := self._requests[run.id])]

    def _read_request(self, run: Run) -> Request | None:
        content = run.get("request.json")
        with suppress(ValueError, LookupError, TypeError):
            if run.tags.get(_CHECKSUM) in (None, checksum(content)):  # the first release had none
                return Request.from_json(content)
        self.connection.notify(
            f"Passing over the damaged request.json of run {run.id}, in {self.scenario}."
        )
        return None

    def add_request(self, request: Request, files: Mapping[str, bytes]) -> Run:
        """Store a request. It is the newest even if this machine's clock is behind another's."""
        started = max([int(time.time() * 1000), *(r.started + 1 for r in self._request_runs())])
        content = request.to_json().encode()
        tags = {KIND: "request", "mlflow.user": request.owner, **_provenance(request)}
        tags[_CHECKSUM] = checksum(content)
        run = Run.create(self.connection, self.id, f"request by {request.owner}", tags, started)
        run.put({"request.json": content, **files})
        run.log(
            params={
                "settings": [setting.name for setting in request.settings],
                "policies": {policy.label: policy.version for policy in request.policies},
                "seeds": request.spans,
            },
            tags={READY: "yes"},
        )
        run.finish()
        self._requests[run.id] = request
        return run

    def entries(self) -> dict[EntryKey, Entry]:
        """Every entry that has not been deleted."""
        runs: dict[EntryKey, list[Run]] = {}
        for run in self.runs(f"tags.`{KIND}` = 'entry'"):
            runs.setdefault((run.tags[_SETTING], run.tags[_VERSION]), []).append(run)
        for key, found in runs.items():
            self._entries.setdefault(key, Entry(found, self.connection.notify)).runs = found
        return {key: self._entries[key] for key in runs}

    def add_entry(
        self,
        request: Request,
        setting: SettingRecord,
        policy: PolicyRecord,
        files: Mapping[str, bytes],
    ) -> Entry:
        """Make an entry's run. It is FINISHED at once: parts are added to it ever after."""
        tags = {KIND: "entry", _SETTING: setting.id, _VERSION: policy.version}
        tags |= {"mlflow.user": request.owner, **_provenance(request)}
        run = Run.create(self.connection, self.id, policy.label, tags)
        run.put(files)
        run.log(params=entry_params(setting, policy))
        run.finish()
        entry = self._entries[setting.id, policy.version] = Entry([run], self.connection.notify)
        return entry

    def close_leftovers(self) -> None:
        """End the runs that a killed writer left RUNNING. A live writer needs none to stay so."""
        for run in self.runs(f"attributes.status = 'RUNNING' AND tags.`{KIND}` != ''"):
            run.finish("FINISHED" if run.tags[KIND] == "entry" or READY in run.tags else "KILLED")


def _provenance(request: Request) -> dict[str, str]:
    return {f"provenance.{key}": value for key, value in request.provenance.items()}
