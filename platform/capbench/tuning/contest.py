"""One policy's search: its candidates, their scores and the winner."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean, geometric_mean
from typing import Any

from capbench.backends.recipe import Recipe
from capbench.backends.work import Outcome, Work
from capbench.errors import InputError
from capbench.parsing.calls import call_form
from capbench.plugins.configured import Plugin
from capbench.plugins.parameters import plain
from capbench.scenario.contenders import Contender
from capbench.scenario.setting import Setting
from capbench.tuning.proposals import Proposals
from capbench.tuning.terms import Terms
from capbench.versioning.code import hashed
from capbench_tracking.credentials import redacted
from capbench_tracking.records import Candidate, spelled_seeds
from capbench_tracking.store.candidates import Search
from capbench_tracking.store.experiment import Experiment

# Without a time limit, a trial hangs if it takes this many times the defaults' longest.
_SLOWER, _LEAST_SECONDS = 100, 10.0
_FLOOR = 1e-3  # of the defaults' largest regret: the least that one of theirs counts as


@dataclass(eq=False)
class Attempt:
    """A candidate that is being played, with its outcomes by setting."""

    contest: "Contest"
    plugin: Plugin
    params: dict[str, Any]
    outcomes: list[list[Outcome]] = field(default_factory=list)

    def candidate(self) -> Candidate:
        known = Candidate(version=self.plugin.version, params=plain(self.params))
        every = [outcome for own in self.outcomes for outcome in own]
        if errors := [o.error or "" for o in every if o.went_wrong]:
            first = min(errors, key=lambda error: error.startswith("not run"))
            return replace(known, error=redacted(first))
        wrong = [o.wrong_capacities for o in every if o.wrong_capacities is not None]
        return replace(
            known,
            # `fmean` rounds only once, so the order of the batches does not matter.
            regrets=[
                fmean(o.regret or 0 for o in own) if all(o.status == "ok" for o in own) else None
                for own in self.outcomes
            ],
            wrong_capacities=fmean(wrong) if wrong else None,
            slowest=max(outcome.seconds or 0 for outcome in every),
        )


class Contest:
    """The first candidate has the defaults, and wins unless another is better."""

    def __init__(
        self,
        contender: Contender,
        settings: Sequence[Setting],
        terms: Terms,
        experiment: Experiment,
        owner: str,
        resume: bool,
    ) -> None:
        self.label, self._contender = contender.label, contender
        self._settings, self._seeds = settings, terms.seeds
        self._proposals = Proposals(terms.ranges[self.label])
        key = [contender.version, [s.id for s in settings], spelled_seeds(terms.seeds)]
        self.search = Search(experiment, hashed(json.dumps(key))[:16], self.label, owner)
        plugins = [contender.plugin, *(p for setting in settings for p in setting.plugins)]
        self._resume = resume and all(plugin.code.has_source for plugin in plugins)
        self._tried: list[tuple[str, dict[str, Any]]] = []  # each version and its parameters
        self._known: dict[str, Candidate] = {}
        self._told = 1

    def propose(self, count: int) -> list[Attempt]:
        """Add candidates, and give those that have to be played."""
        attempts: dict[str, Attempt] = {}
        for _ in range(count):
            params = self._proposals.ask() if self._tried else {}
            try:
                (plugin,) = self._contender.plugin.variants([params])
            except InputError as error:  # the values do not go together
                version = call_form("refused", plain(params))
                self._known[version] = Candidate(version=version, params={}, error=str(error))
            else:
                version = plugin.version
                stored = self._resume and version not in self._known and self.search.find(version)
                if stored and not stored.error:  # a failure is tried again, as in a run
                    self._known[version] = stored
                if version not in self._known:
                    attempts.setdefault(version, Attempt(self, plugin, params))
            self._tried.append((version, params))
        return list(attempts.values())

    def works(self, attempt: Attempt) -> list[Work]:
        """One for each setting."""
        defaults = self._known.get(self._tried[0][0])
        limit = max(_LEAST_SECONDS, _SLOWER * defaults.slowest) if defaults else None
        recipes = (Recipe(attempt.plugin, setting, [], -1) for setting in self._settings)
        works = (recipe.work(self._seeds, self._contender.resources) for recipe in recipes)
        return [replace(work, timeout=limit, all_or_nothing=True) for work in works]

    def finish(self, attempt: Attempt) -> Candidate:
        """Store a candidate that has all its outcomes."""
        found = self._known[attempt.plugin.version] = attempt.candidate()
        metrics = {"regret": self._score(found), "wrong_capacities": found.wrong_capacities}
        name = call_form(self._contender.code.name, found.params) if found.params else "defaults"
        self.search.add(name, found, metrics)
        return found

    def learn(self) -> None:
        """Tell Optuna the new scores, in the order that it proposed them."""
        for score in self.scores[self._told :]:
            self._proposals.tell(score)
        self._told = len(self._tried)

    def _score(self, candidate: Candidate) -> float:
        """Its mean ratio to the defaults' regret, as a regret: times their geometric mean."""
        usual = self._known[self._tried[0][0]].regrets or [0.0] * len(candidate.regrets)
        pairs = [
            pair for pair in zip(candidate.regrets, usual, strict=False) if pair[1] is not None
        ]
        if not pairs or any(own is None for own, _ in pairs):
            return math.inf
        if len(pairs) == 1:
            return pairs[0][0] or 0.0
        floor = _FLOOR * (max(theirs or 0 for _, theirs in pairs) or 1)
        units = [max(theirs or 0, floor) for _, theirs in pairs]
        ratios = [(own or 0) / unit for (own, _), unit in zip(pairs, units, strict=True)]
        return fmean(ratios) * geometric_mean(units)

    @property
    def candidates(self) -> list[Candidate]:
        return [replace(self._known[v], params=plain(params)) for v, params in self._tried]

    @property
    def scores(self) -> list[float]:
        return [self._score(self._known[version]) for version, _ in self._tried]

    def winner(self) -> Mapping[str, Any]:
        """As `Winners` has it."""
        scores, candidates = self.scores, self.candidates
        best = scores.index(min(scores))
        found, defaults = (
            {"regret": scores[n], "wrong_capacities": candidates[n].wrong_capacities}
            for n in (best, 0)
        )
        lost = scores.count(math.inf)
        return {"params": self._tried[best][1], **found, "defaults": defaults, "lost": lost}
