"""One policy's search: its candidates, their scores and the winner."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from statistics import fmean, geometric_mean
from typing import Any

from capbench.errors import InputError
from capbench.execution.entry import Entry
from capbench.execution.tasks import Outcome, Task
from capbench.parsing.calls import call_form
from capbench.plugins.configured import Plugin
from capbench.plugins.parameters import plain
from capbench.plugins.versions.code import hashed
from capbench.runs.checks import ROUNDS, Check, readings_of, shortened
from capbench.runs.plan import Plan, needs_of
from capbench.scenario.policies import PolicyEntry
from capbench.scenario.setting import Setting
from capbench.tuning.proposals import Proposals
from capbench.tuning.search_options import SearchOptions
from capbench_tracking.credentials import redacted
from capbench_tracking.measures import Measure
from capbench_tracking.records import Candidate, spelled_seeds
from capbench_tracking.store.candidates import StoredSearch
from capbench_tracking.store.experiment import Experiment

# Without a time limit, a trial hangs if it takes this many times the defaults' longest.
_SLOWER, _LEAST_SECONDS = 100, 10.0
_FLOOR = 1e-3  # of the defaults' largest regret: the least that one of theirs counts as


@dataclass(eq=False)
class Attempt:
    """A new candidate, with its outcomes by setting once it is played."""

    search: "Search"
    plugin: Plugin
    params: dict[str, Any]
    stored: Candidate | None
    outcomes: list[list[Outcome]] = field(default_factory=list)

    def candidate(self) -> Candidate:
        known = Candidate(version=self.plugin.version, params=plain(self.params))
        every = [outcome for own in self.outcomes for outcome in own]
        if errors := [o.error or "" for o in every if o.went_wrong]:
            first = min(errors, key=lambda error: error.startswith("not run"))
            return replace(known, error=redacted(first))
        played = [outcome for outcome in every if outcome.status == "ok"]
        has_regret = all(outcome.values["regret"] is not None for outcome in played)
        measure = self.search.measure(self.search.metric or ("regret" if has_regret else "value"))
        means: list[float | None] = []
        for setting, own in zip(self.search.settings, self.outcomes, strict=True):
            values = [self.search.value(o, measure, setting) for o in own if o.status == "ok"]
            if None in values:
                return replace(known, error=f"a trial has no {measure.column} on {setting.name}")
            # `fmean` rounds only once, so the order of the batches does not matter.
            means.append(fmean(values) if len(values) == len(own) else None)
        wrong = [n for o in every if (n := o.values.get("wrong_capacities")) is not None]
        return replace(
            known,
            regrets=means,
            metric=measure.column,
            wrong_capacities=fmean(wrong) if wrong else None,
            slowest=max(outcome.seconds for outcome in every),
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
        self._checked_seed = options.seeds[:2][-1]
        self.settings = options.groups(plan.scenario, policy)[label]
        self.metric, self.measure = options.metric or plan.request.objective, plan.request.measure
        column = self.measure(self.metric or "regret").column
        self._metrics = [m.plugin for m in plan.scenario.metrics if column == f"metrics.{m.label}"]
        self._proposals = Proposals(options.ranges[policy.label])
        key = [policy.version, [s.id for s in self.settings], spelled_seeds(options.seeds)]
        if column != "regret":
            key += [column, *(metric.version for metric in self._metrics)]
        key_hash = hashed(json.dumps(key))[:16]
        self.stored = StoredSearch(experiment, key_hash, label, plan.request.owner)
        plugins = [plugin for entry in self._entries(policy.plugin) for plugin in entry.plugins]
        self._resume = resume and all(plugin.has_source for plugin in plugins)
        self._has_their_code = any(plugin.needs_checks for plugin in plugins)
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
                (plugin,) = self.policy.plugin.variants([params])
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
            stored = self.stored.find(version) if self._resume else None
            # A failure is tried again, as in a run.
            attempts.append(
                Attempt(self, plugin, params, stored if stored and not stored.error else None)
            )
        return attempts

    def _entries(self, plugin: Plugin) -> list[Entry]:
        needs, last = needs_of(self.policy), self._checked_seed
        return [Entry(self.label, plugin, s, self._metrics, needs, last) for s in self.settings]

    def value(self, outcome: Outcome, measure: Measure, setting: Setting) -> Any:
        """A trial's measure, as a leaderboard counts it."""
        if self._metrics:
            return outcome.metrics[self._metrics[0].version].value
        found = outcome.values.get(measure.column)
        could = outcome.values["converged" if measure.column == "convergence_time" else "regret"]
        is_late = measure.may_be_never and found is None and could is not None
        return setting.horizon + 1 if is_late else found

    def checks(self, attempt: Attempt) -> list[Check]:
        """What must still give its stored result, for a stored candidate to be reused."""
        if attempt.stored is None or not self._has_their_code:
            return []
        return [
            Check(
                replace(entry, rounds=int(stored.get(ROUNDS) or 0) or None),
                self._checked_seed,
                stored,
                other_seed=self._seeds[0],
            )
            for entry, stored in zip(
                self._entries(attempt.plugin), attempt.stored.readings, strict=False
            )
        ]

    def reuse(self, attempt: Attempt) -> bool:
        """Take its stored result, if it has one. Users' code must have left readings to check."""
        if attempt.stored and (attempt.stored.readings or not self._has_their_code):
            self._known[attempt.plugin.version] = attempt.stored
        return attempt.plugin.version in self._known

    def tasks(self, attempt: Attempt) -> list[Task]:
        """One for each setting."""
        reference = self._reference()
        limit = max(_LEAST_SECONDS, _SLOWER * reference.slowest) if reference else None
        entries = self._entries(attempt.plugin)
        return [entry.task(self._seeds, timeout=limit, all_or_nothing=True) for entry in entries]

    def finish(self, attempt: Attempt) -> Candidate:
        """Store a candidate that has all its outcomes."""
        found = attempt.candidate()
        if self._has_their_code and not found.error:
            checked = (
                next(o for o in own if o.seed == self._checked_seed) for own in attempt.outcomes
            )
            pairs = map(shortened, self._entries(attempt.plugin), checked)
            found = replace(found, readings=[readings_of(*pair) for pair in pairs])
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
        """Give each candidate's run its score, which depends on the other candidates too."""
        for found, score in zip(self.candidates, self.scores, strict=True):
            wrong = {"wrong_capacities": found.wrong_capacities}
            self.stored.log(found, {found.metric: self.sign * score, **wrong})

    def _reference(self) -> Candidate | None:
        """What the others are measured against: the defaults, or else the first that plays."""
        known = (self._known[version] for version in self._tried if version in self._known)
        return next((c for c in known if any(r is not None for r in c.regrets)), None)

    @property
    def ranked_by(self) -> Measure:
        reference = self._reference()
        return self.measure(reference.metric if reference else self.metric or "regret")

    @property
    def sign(self) -> int:
        """What makes a score of a mean, such that less is better."""
        return -1 if self.ranked_by.better == "higher" else 1

    def _score(self, candidate: Candidate) -> float:
        """Its mean ratio to the reference, in the measure's unit: times their geometric mean."""
        usual = reference.regrets if (reference := self._reference()) else []
        pairs = [
            pair for pair in zip(candidate.regrets, usual, strict=False) if pair[1] is not None
        ]
        if not pairs or any(own is None for own, _ in pairs):
            return math.inf
        if len(pairs) == 1:
            return self.sign * (pairs[0][0] or 0.0)
        floor = _FLOOR * (max(abs(theirs or 0) for _, theirs in pairs) or 1)
        units = [max(abs(theirs or 0), floor) for _, theirs in pairs]
        ratios = [(own or 0) / unit for (own, _), unit in zip(pairs, units, strict=True)]
        return self.sign * fmean(ratios) * geometric_mean(units)

    @property
    def candidates(self) -> list[Candidate]:
        return [replace(self._known[v], params=plain(params)) for v, params in self._tried.items()]

    @property
    def scores(self) -> list[float]:
        return [self._score(self._known[version]) for version in self._tried]

    def winner(self) -> Mapping[str, Any]:
        """As `Winners` has it."""
        scores, candidates = self.scores, self.candidates
        best = scores.index(min(scores))
        means = [None if score == math.inf else self.sign * score for score in scores]
        found, defaults = (
            {"mean": means[n], "wrong_capacities": candidates[n].wrong_capacities}
            for n in (best, 0)
        )
        params, lost = [*self._tried.values()][best], scores.count(math.inf)
        counts = {"lost": lost, "tried": len(scores), "metric": self.ranked_by.title}
        return {"params": params, **found, "defaults": defaults, **counts}
