"""One policy's search: its candidates, their scores and the winner."""

import json
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any

from capbench.errors import InputError
from capbench.execution.entry import Entry
from capbench.execution.tasks import Outcome, Task
from capbench.parsing.calls import call_form
from capbench.plugins.configured import variants
from capbench.plugins.plain import plain
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions.code import hashed
from capbench.runs.inputs import CurrentInputs
from capbench.runs.plan import Plan, needs_of
from capbench.scenario.policies import PolicyEntry
from capbench.scenario.setting import Setting
from capbench.tuning.proposals import Proposals
from capbench.tuning.scores import score
from capbench.tuning.search_options import SearchOptions
from capbench_tracking.credentials import redacted
from capbench_tracking.inputs import InputsByVersion
from capbench_tracking.measures import REGRET, VALUE, Measure
from capbench_tracking.ranking import check_unambiguous, column_of
from capbench_tracking.records import Candidate, spelled_seeds
from capbench_tracking.store.candidates import StoredSearch
from capbench_tracking.store.experiment import Experiment

# Without a time limit, a trial hangs if it takes this many times the defaults' longest.
_SLOWER, _LEAST_SECONDS = 100, 10.0


@dataclass(eq=False)
class Attempt:
    """A new candidate, with its outcomes by setting once it is played."""

    search: "Search"
    plugin: Plugin
    params: dict[str, Any]
    stored: Candidate | None
    outcomes: list[list[Outcome]] = field(default_factory=list)

    def candidate(self) -> Candidate:
        """Return its record, with its mean on each setting or with the reason that it lost."""
        candidate = Candidate(version=self.plugin.version, params=plain(self.params))
        outcomes = [outcome for on_setting in self.outcomes for outcome in on_setting]
        if errors := [outcome.error or "" for outcome in outcomes if outcome.went_wrong]:
            first = min(errors, key=lambda error: error.startswith("not run"))
            return replace(candidate, error=redacted(first))
        measure = self.search.measure_of([o for o in outcomes if o.status == "ok"])
        means: list[float | None] = []
        for setting, on_setting in zip(self.search.settings, self.outcomes, strict=True):
            played = [outcome for outcome in on_setting if outcome.status == "ok"]
            values = [self.search.value(outcome, measure, setting) for outcome in played]
            if None in values:
                error = f"a trial has no {measure.column} on {setting.name}"
                return replace(candidate, error=error)
            # `fmean` rounds only once, so the order of the batches does not matter.
            means.append(fmean(values) if len(played) == len(on_setting) else None)
        wrong_counts = [outcome.values.get("wrong_capacities") for outcome in outcomes]
        judged = [count for count in wrong_counts if count is not None]
        return replace(
            candidate,
            regrets=means,
            metric=measure.column,
            wrong_capacities=fmean(judged) if judged else None,
            slowest=max(outcome.seconds for outcome in outcomes),
        )


class Search:
    """The first candidate has the defaults, and wins unless another is better."""

    def __init__(
        self,
        plan: Plan,
        policy: PolicyEntry,
        label: str,
        options: SearchOptions,
        experiment: Experiment,
        resume: bool,
    ) -> None:
        self.label, self.policy, self._seeds = label, policy, options.seeds
        self.settings = options.groups(plan.scenario, policy)[label]
        self._metric = options.metric or plan.request.objective  # empty for regret, or else value
        # The scenario's check has made sure that all settings agree on the direction.
        self._declarations = plan.scenario.declarations(self.settings[0])
        column = column_of(self._metric or REGRET.column)
        self._metrics = [m.plugin for m in plan.scenario.metrics if column == f"metrics.{m.label}"]
        self._proposals = Proposals(options.ranges[policy.label])
        key = [policy.version, [s.id for s in self.settings], spelled_seeds(options.seeds)]
        if column != "regret":
            key += [column, *(metric.version for metric in self._metrics)]
        key_hash = hashed(json.dumps(key))[:16]
        self.stored = StoredSearch(experiment, key_hash, label, plan.request.owner)
        plugins = [plugin for entry in self._entries(policy.plugin) for plugin in entry.plugins]
        self._resume = resume and all(plugin.has_source for plugin in plugins)
        self._tried: dict[str, dict[str, Any]] = {}  # the parameters of each version, in order
        self._known: dict[str, Candidate] = {}
        self._proposed: list[str] = []  # the version of each proposal that Optuna has no score for

    def propose(self, count: int) -> list[Attempt]:
        """Add `count` candidates that differ from all others, or as many as there are left."""
        attempts, wanted = [], len(self._tried) + count
        while len(self._tried) < wanted:
            if (params := self._proposals.ask() if self._tried else {}) is None:
                break
            try:
                (plugin,) = variants(self.policy.plugin, [params])
                version, error = plugin.version, ""
            except InputError as refusal:  # the values do not go together
                version, error = call_form("refused", plain(params)), str(refusal)
            if self._tried:
                self._proposed.append(version)
            if version in self._tried:  # as when it has the values of the defaults
                continue
            self._tried[version] = params
            if error:
                self._known[version] = Candidate(version=version, params={}, error=error)
                continue
            attempts.append(Attempt(self, plugin, params, self._stored_result(version)))
        return attempts

    def _stored_result(self, version: str) -> Candidate | None:
        """Return a stored candidate that has the means we need. A failure is tried again."""
        stored = self.stored.find(version) if self._resume else None
        if stored is None or stored.error:
            return None
        if self._metric and stored.metric != column_of(self._metric):
            return None  # a search by regret shares its key with one that fell back on value
        return stored

    def measure_of(self, played: Sequence[Outcome]) -> Measure:
        """Return the measure that judges a candidate with these trials."""
        if self._metric:
            for outcome in played:
                check_unambiguous(self._metric, outcome.values)
            return self._declarations.measure(self._metric)
        has_regret = all(outcome.values["regret"] is not None for outcome in played)
        return self._declarations.measure(REGRET.column if has_regret else VALUE.column)

    def _entries(self, plugin: Plugin) -> list[Entry]:
        needs = needs_of(self.policy)
        return [Entry(self.label, plugin, s, self._metrics, needs, -1) for s in self.settings]

    def value(self, outcome: Outcome, measure: Measure, setting: Setting) -> Any:
        """A trial's measure, as a leaderboard counts it."""
        if self._metrics:
            return outcome.metrics[self._metrics[0].version].value
        found = outcome.values.get(measure.column)
        could = outcome.values["converged" if measure.column == "convergence_time" else "regret"]
        is_late = measure.may_be_never and found is None and could is not None
        return setting.horizon + 1 if is_late else found

    def to_look_at(self, attempt: Attempt) -> list[tuple[Entry, InputsByVersion]]:
        """Return each entry of a stored candidate, with the inputs that it was played with."""
        if attempt.stored is None:
            return []
        return [(entry, attempt.stored.inputs) for entry in self._entries(attempt.plugin)]

    def reuse(self, attempt: Attempt, current: CurrentInputs) -> bool:
        """Take a candidate's stored result, if it has one whose inputs are still the same."""
        if attempt.stored is None:
            return False
        for entry in self._entries(attempt.plugin):
            for plugin in entry.users_plugins:
                stored = attempt.stored.inputs.get(plugin.version)
                if stored is None or current.unchanged(plugin, stored) != stored:
                    current.tell_of_changes(plugin, stored or {})
                    return False
        self._known[attempt.plugin.version] = attempt.stored
        return True

    def tasks(self, attempt: Attempt) -> list[Task]:
        """One for each setting."""
        reference = self._reference()
        limit = max(_LEAST_SECONDS, _SLOWER * reference.slowest) if reference else None
        entries = self._entries(attempt.plugin)
        return [entry.task(self._seeds, timeout=limit, all_or_nothing=True) for entry in entries]

    def finish(self, attempt: Attempt, current: CurrentInputs) -> Candidate:
        """Store a candidate that has all its outcomes."""
        inputs: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for entry, outcomes in zip(self._entries(attempt.plugin), attempt.outcomes, strict=True):
            for version, of_plugin in current.add(entry, outcomes).items():
                inputs[version] |= of_plugin
        found = replace(attempt.candidate(), inputs=dict(inputs))
        self._known[attempt.plugin.version] = found
        name = call_form(self.policy.code.name, found.params) if found.params else "defaults"
        self.stored.add(name, found)
        return found

    def learn(self) -> None:
        """Tell Optuna the new scores, in the order that it proposed them."""
        for version in self._proposed:
            self._proposals.tell(self._score(self._known[version]))
        self._proposed.clear()

    def publish_scores(self) -> None:
        """Give each candidate's run its mean, and its score, which depends on the others too."""
        for candidate in self.candidates:
            figures = self._figures(candidate)
            metrics = {"score": figures["score"], "wrong_capacities": candidate.wrong_capacities}
            metrics[candidate.metric] = figures["mean"]
            self.stored.log(candidate, metrics)

    def _reference(self) -> Candidate | None:
        """What the others are measured against: the defaults, or else the first that plays."""
        known = (self._known[version] for version in self._tried if version in self._known)
        return next((c for c in known if any(mean is not None for mean in c.regrets)), None)

    @property
    def ranked_by(self) -> Measure:
        """The measure that the candidates are compared by."""
        reference = self._reference()
        column = reference.metric if reference else REGRET.column
        return self._declarations.measure(self._metric or column)

    def _counted_means(self, candidate: Candidate | None) -> list[float]:
        """Return its means on the settings that the reference plays, or none if it lacks one."""
        reference = self._reference()
        if candidate is None or reference is None:
            return []
        means = []
        for mean, reference_mean in zip(candidate.regrets, reference.regrets, strict=False):
            if reference_mean is None:
                continue
            if mean is None:
                return []
            means.append(mean)
        return means

    def _score(self, candidate: Candidate) -> float:
        """Return its score, which is infinite if it lost."""
        means = self._counted_means(candidate)
        if not means:
            return math.inf
        return score(means, self._counted_means(self._reference()), self.ranked_by.better)

    def _figures(self, candidate: Candidate) -> dict[str, float | None]:
        """Return its mean over the settings, its score and its wrong capacities."""
        means = self._counted_means(candidate)
        return {
            "mean": fmean(means) if means else None,
            "score": self._score(candidate) if means else None,
            "wrong_capacities": candidate.wrong_capacities,
        }

    @property
    def candidates(self) -> list[Candidate]:
        """All that were tried, the defaults first."""
        return [
            replace(self._known[version], params=plain(params))
            for version, params in self._tried.items()
        ]

    @property
    def scores(self) -> list[float]:
        """The score of each of `candidates`."""
        return [self._score(self._known[version]) for version in self._tried]

    @property
    def means(self) -> list[float | None]:
        """The mean over the settings of each of `candidates`, or None for one that lost."""
        return [self._figures(self._known[version])["mean"] for version in self._tried]

    def winner(self) -> Mapping[str, Any]:
        """Return the best candidate and the defaults, as `Winners` has them."""
        scores = self.scores
        candidates = self.candidates
        best = scores.index(min(scores))
        return {
            "params": list(self._tried.values())[best],
            **self._figures(candidates[best]),
            "defaults": self._figures(candidates[0]),
            "lost": scores.count(math.inf),
            "tried": len(scores),
            "settings": len(self.settings),
            "metric": self.ranked_by.caption,
        }
