"""A scenario's experiment: its requests and its entries.

A *request* records what one command asked to be played, and a *forgetting* the rows that an owner
took off their boards. An *entry* holds the trials of one version of a policy on one setting.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

from capbench_tracking.inputs import EntryInputs, InputsByVersion
from capbench_tracking.records import Forgetting, PolicyRecord, Request, SettingRecord
from capbench_tracking.store.backend import Deleted
from capbench_tracking.store.connection import Connection
from capbench_tracking.store.entry import StoredEntry
from capbench_tracking.store.parts import checksum
from capbench_tracking.store.runs import KIND, MlflowExperiment, Run, oldest_first
from capbench_tracking.store.values import ExperimentInfo, NewRun, now_ms

VERSION = "capbench.version"
INPUTS = "capbench.inputs"  # names the file of a request that has its inputs
READY = "capbench.ready"  # the last thing written to a new request or trial run
FINISHED = "mlflow.loggedArtifacts"  # MLflow's tag for tables, which a request gets when it ends
_SETTING = "capbench.setting_id"
_CHECKSUM = "capbench.checksum"  # of the file that records an event

Event = Request | Forgetting
"""Something that a user did to a scenario. Each is a run, with its record in `KIND.json`."""

EntryKey = tuple[str, str]
"""A setting's id and a policy's version."""

_EVENT_CLASSES: dict[str, type[Event]] = {"request": Request, "forgetting": Forgetting}
# Events by their run's id and their file's checksum. While anything holds an earlier reading of a
# store, as the front page does, its events need not be parsed again.
_PARSED = WeakValueDictionary[tuple[str, str], Event]()


def entries_asked_by(request: Request) -> Iterator[tuple[SettingRecord, PolicyRecord]]:
    """Yield each setting of a request with each policy that plays it."""
    for setting in request.settings:
        for policy in request.policies_on(setting.id):
            yield setting, policy


def _key_of(entry_run: Run) -> EntryKey:
    return entry_run.tags[_SETTING], entry_run.tags[VERSION]


def entry_params(setting: SettingRecord, policy: PolicyRecord) -> dict[str, Any]:
    """Return what defines an entry, as MLflow parameters."""
    return {
        "policy": policy.name,
        "version": policy.version,
        "setting_id": setting.id,
        "horizon": setting.horizon,
        **setting.values,
        **{f"params.{key}": value for key, value in policy.params.items()},
    }


class Experiment(MlflowExperiment):
    """A scenario's record: all of its MLflow experiments, which are read as one.

    There are several if a user deleted one, ran the scenario again and then restored the first.
    `infos` has them oldest first. New requests and entries go to the newest.
    """

    def __init__(
        self,
        connection: Connection,
        infos: Sequence[ExperimentInfo],
        scenario: str,
        *,
        with_deleted: bool = False,
    ) -> None:
        super().__init__(connection, infos[-1])
        self._members = {
            info.id: MlflowExperiment(connection, info, with_deleted=with_deleted) for info in infos
        }
        self._entry_runs: dict[str, Run] = {}  # by id, all that were ever read or added
        self.scenario = scenario
        self._entries: dict[EntryKey, StoredEntry] = {}
        self._events: dict[str, tuple[Run, Event | None]] = {}
        self._run_ids: dict[int, str] = {}  # of each event that was read or added, by its `id()`
        self._inputs: dict[str, InputsByVersion] = {}  # by the path of their file

    def runs(self, tags: Mapping[str, str], status: str | None = None) -> list[Run]:
        runs = []
        for member in self._members.values():
            runs += member.runs(tags, status)
        return oldest_first(runs)

    def add_children(self, parent: Run, new: Sequence[NewRun]) -> list[Run]:
        """Add runs to the experiment of their parent, where MLflow can show them inside it."""
        return self._members[parent.experiment].add_runs(new)

    def check_kept(self, request: Request) -> None:
        """Raise `Deleted` if a request, or an entry that it asks for, is no longer there."""
        self.check_not_deleted()
        self.run_of(request).check_not_deleted()
        asked = {(setting.id, policy.version) for setting, policy in entries_asked_by(request)}
        active = {run.id for run in self.runs({KIND: "entry"})}
        for run in self._entry_runs.values():
            if run.id not in active and _key_of(run) in asked:
                run.check_not_deleted()  # Its error says whether the run or its experiment is gone.

    def _event_runs(self) -> list[Run]:
        """Return the runs of all events that were written whole, oldest first."""
        runs = []
        for kind in _EVENT_CLASSES:
            runs += self.runs({KIND: kind, READY: "yes"})
        return oldest_first(runs)

    def history(self) -> list[Event]:
        """Return every event, newest first."""
        return [event for _, event in self.events()]

    def events(self) -> list[tuple[Run, Event]]:
        """Return every event with its run, newest first. A damaged one is passed over."""
        events = [(run, self._event_in(run)) for run in reversed(self._event_runs())]
        return [(run, event) for run, event in events if event is not None]

    def _event_in(self, run: Run) -> Event | None:
        if run.id not in self._events:
            self._remember(run, self._read_event(run))
        return self._events[run.id][1]

    def _remember(self, run: Run, event: Event | None) -> None:
        self._events[run.id] = run, event
        self._run_ids[id(event)] = run.id

    def request_runs(self) -> list[Run]:
        """Return the runs of its requests, without reading their records."""
        return self.runs({KIND: "request", READY: "yes"})

    def request_in(self, run: Run) -> Request | None:
        """Return the request of one of those runs, unless its record is damaged."""
        event = self._event_in(run)
        return event if isinstance(event, Request) else None

    def known_events(self) -> list[tuple[Run, Event | None]]:
        """Return the events that were read or added, newest first, without asking the store.

        A run whose record is damaged comes with None.
        """
        return sorted(self._events.values(), key=lambda pair: -pair[0].started)

    def requests(self) -> list[Request]:
        """Return every request, newest first."""
        return [event for event in self.history() if isinstance(event, Request)]

    def run_of(self, request: Request) -> Run:
        """Return the run of a request that was read from this record, or added to it."""
        run, _ = self._events[self._run_ids[id(request)]]
        return run

    def inputs_of(self, request: Request) -> InputsByVersion:
        """Return the inputs of a request's plugins. If their file is damaged, none are known."""
        run = self.run_of(request)
        path = run.tags.get(INPUTS)
        if path is None:
            return {}
        if path not in self._inputs:
            content = run.get(path)
            if path != _inputs_path(content):
                self.connection.notify(f"Passing over the damaged {path} of run {run.id}.")
                return {version: {} for version in request.plugin_versions}
            self._inputs[path] = json.loads(content)
        return self._inputs[path]

    def inputs_for(
        self, request: Request, policy: PolicyRecord, setting: SettingRecord | None
    ) -> EntryInputs:
        """Return the inputs that one policy, on a setting or on any, had in a request."""
        return EntryInputs.pick(
            self.inputs_of(request),
            policy.version,
            setting.environment_version if setting else "",
            [metric.version for metric in request.metrics],
        )

    def set_inputs(self, run: Run, inputs: InputsByVersion) -> None:
        """Store the inputs of a request's run anew, after its trials have read more."""
        path, content = _inputs_file(inputs)
        run.put({path: content})
        run.log(tags={INPUTS: path})

    def _read_event(self, run: Run) -> Event | None:
        """Return a run's event. If its file is damaged, tell the user and return None."""
        kind = run.tags[KIND]
        content = run.get(f"{kind}.json")
        digest = checksum(content)
        is_intact = run.tags.get(_CHECKSUM, digest) == digest  # The first release stored none.
        if is_intact:
            with suppress(ValueError, LookupError, TypeError):
                event = _PARSED.get((run.id, digest)) or _EVENT_CLASSES[kind].from_json(content)
                _PARSED[run.id, digest] = event
                return event
        self.connection.notify(
            f"Passing over the damaged {kind}.json of run {run.id}, in {self.scenario}."
        )
        return None

    def _add_event(
        self,
        kind: str,
        event: Event,
        tags: Mapping[str, str],
        params: Mapping[str, Any],
        files: Mapping[str, bytes],
    ) -> Run:
        """Add an event as the newest, even if this machine's clock is behind another's."""
        content = event.to_json().encode()
        new = NewRun(
            f"{kind} by {event.owner}",
            tags={KIND: kind, "mlflow.user": event.owner, _CHECKSUM: checksum(content), **tags},
            last={READY: "yes"},
            params=params,
            files={f"{kind}.json": content, **files},
            started=max([now_ms(), *(run.started + 1 for run in self._event_runs())]),
        )
        (run,) = self.add_runs([new])
        self._remember(run, event)
        return run

    def add_request(
        self, request: Request, files: Mapping[str, bytes], inputs: InputsByVersion | None = None
    ) -> Run:
        """Store a request, with the files that reproduce it and the inputs known so far."""
        tags = _provenance(request)
        if inputs:
            path, content = _inputs_file(inputs)
            tags[INPUTS] = path
            files = {**files, path: content}
        params = {
            "settings": [setting.name for setting in request.settings],
            "policies": {policy.label: policy.version for policy in request.policies},
            "seeds": request.spans,
        }
        return self._add_event("request", request, tags, params, files)

    def add_forgetting(self, forgetting: Forgetting) -> None:
        labels = [label for _, label in forgetting.rows]
        self._add_event("forgetting", forgetting, tags={}, params={"labels": labels}, files={})

    def entries(self) -> dict[EntryKey, StoredEntry]:
        """Return every entry. Each call gives the same objects, which keep what they have read."""
        runs_by_key: dict[EntryKey, list[Run]] = {}
        for run in self.runs({KIND: "entry"}):
            self._entry_runs[run.id] = run
            runs_by_key.setdefault(_key_of(run), []).append(run)
        for key, runs in runs_by_key.items():
            if key in self._entries:
                self._entries[key].runs = runs
            else:
                self._entries[key] = StoredEntry(runs, self.connection.notify)
        return {key: self._entries[key] for key in runs_by_key}

    def add_entry(
        self,
        request: Request,
        setting: SettingRecord,
        policy: PolicyRecord,
        files: Mapping[str, bytes],
    ) -> StoredEntry:
        """Make an entry's run. It is FINISHED at once: parts are added to it ever after."""
        tags = {
            KIND: "entry",
            _SETTING: setting.id,
            VERSION: policy.version,
            "mlflow.user": request.owner,
            **_provenance(request),
        }
        new = NewRun(policy.label, tags, params=entry_params(setting, policy), files=files)
        return self.entry_or_new((setting.id, policy.version), lambda: self.add_runs([new])[0])

    def entry_or_new(self, key: EntryKey, make_run: Callable[[], Run]) -> StoredEntry:
        """Return an entry. Its run is made unless there is one, as another writer's may be."""
        setting_id, version = key
        with self.connection.locked():
            runs = self.runs({KIND: "entry", _SETTING: setting_id, VERSION: version})
            if not runs:
                runs = [make_run()]
        self._entry_runs.update({run.id: run for run in runs})
        self._entries[key] = StoredEntry(runs, self.connection.notify)
        return self._entries[key]

    def close_leftovers(self) -> None:
        """End the runs that a killed writer left RUNNING. A live writer needs none to stay so."""
        for run in self.runs({}, "RUNNING"):
            if KIND not in run.tags:
                continue  # It is somebody's own run, and none of ours.
            is_whole = run.tags[KIND] == "entry" or READY in run.tags
            with suppress(Deleted):
                run.finish("FINISHED" if is_whole else "KILLED")


def _inputs_path(content: bytes) -> str:
    return f"inputs/{checksum(content)}.json"


def _inputs_file(inputs: InputsByVersion) -> tuple[str, bytes]:
    """Return a path and a content. The path has the content's hash, so no file is written over."""
    content = json.dumps(inputs, indent=1, sort_keys=True).encode()
    return _inputs_path(content), content


def _provenance(request: Request) -> dict[str, str]:
    return {f"provenance.{key}": value for key, value in request.provenance.items()}
