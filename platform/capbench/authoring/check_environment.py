"""Checking that an environment keeps its contract: which trials are played, and the verdicts.

Each trial is played in one *way*: a simple rule for actions, such as an even split of the plays.
An environment may refuse some ways as illegal, which is no fault.
"""

from collections.abc import Callable, Mapping
from typing import Any

from capbench.api.opening import opened
from capbench.authoring import environment_rules as rules
from capbench.authoring.comparison.comparer import Comparer, summary
from capbench.authoring.environment_trials import WAYS, CannotPlay, Recording, Subject, Trials, Way
from capbench.authoring.findings import Check, Finding, raise_failures, verdicts
from capbench.common import limits
from capbench.common.values import whole
from capbench.compiling.jit import Mode, running
from capbench.contracts.compiled_environment import CompiledEnvironment
from capbench.contracts.environment import Environment
from capbench.contracts.kernel_owner import intercepting
from capbench.errors import PluginError
from capbench.plugins.kinds import ENVIRONMENT
from capbench.plugins.parameters import maker
from capbench.plugins.versions.surroundings import random_state_kept
from capbench.worlds.instance import Instance


class _KernelCheck:
    """Compares the calls of a world's kernels. Its verdict stands even if a trial then fails."""

    def __init__(self) -> None:
        self._comparers: dict[Way, Comparer] = {}

    def play(self, trials: Trials) -> None:
        """Play each way once, unless the first trial shows that the world has no kernels."""
        for way in WAYS:
            comparer = Comparer()
            self._comparers[way] = comparer
            with running(Mode.CHECKED), intercepting(Environment, comparer):
                recording = trials.play(seed=0, way=way)
            if recording and not isinstance(recording.world, CompiledEnvironment):
                self._comparers.clear()
                return

    def findings(self) -> list[Finding]:
        """Return its one verdict, or none if no kernel was called."""
        for way, comparer in self._comparers.items():
            if comparer.difference:
                fault = f"with {way.name}, {comparer.difference}"
                return [Finding(Check.KERNELS, passed=False, detail=fault)]
        comparison = summary(list(self._comparers.values()))
        if comparison is None:
            return []
        return [Finding(Check.KERNELS, passed=True, detail=comparison)]


def _speed(recording: Recording, horizon: int) -> str:
    if isinstance(recording.world, Instance):
        return "it gives an Instance, which runs in the compiled loop"
    seconds_per_round = recording.trial.seconds / horizon
    return f"{seconds_per_round * 1e6:,.0f} µs a round with K = {recording.world.problem.arms}"


def _apply_rules(trials: Trials) -> list[Finding]:
    """Play two seeds in every way, and one trial again. Return all verdicts but the kernels'."""
    seed_0 = trials.play_every_way(seed=0)
    seed_1 = trials.play_every_way(seed=1)
    legal_ways = [way for way in seed_0 if way in seed_1]
    if not legal_ways:
        raise CannotPlay(f"it refused every way to play that we try: {trials.last_refusal}")
    # The ways begin with fixed actions and end with random ones. Only fixed actions leave a
    # difference between two seeds to the world alone.
    plainest_way = legal_ways[0]
    most_varied_way = legal_ways[-1]
    again = trials.play(seed=0, way=most_varied_way)
    if again is None:
        raise CannotPlay(f"it refused a trial that it had allowed before: {trials.last_refusal}")

    seed_fault = rules.unrepeatable(seed_0[most_varied_way], again)
    if seed_fault is None:
        seed_fault = rules.same_for_all_seeds(seed_0[plainest_way], seed_1[plainest_way])
    noise_fault = None
    if seed_fault is None:  # Else the noise differs anyway.
        noise_fault = (
            rules.noise_from_global_generator([*seed_0.values(), *seed_1.values()])
            or rules.noise_by_action(seed_0)
            or rules.noise_by_action(seed_1)
        )
    passes = {
        Check.STEPS: "the right shapes, finite, and never above the best value",
        Check.SEED: "the same seed gives the same world",
        Check.NOISE: "policies that act differently meet the same noise",
        Check.TIME: _speed(again, trials.subject.horizon),
    }
    return verdicts(passes, {Check.SEED: seed_fault, Check.NOISE: noise_fault})


def findings(
    environment: str | Callable[..., object], params: Mapping[str, object] | None, horizon: int
) -> list[Finding]:
    """Return the verdict of every check, and leave the global random generators as they were."""
    horizon = whole("horizon", horizon, 1, limits.HORIZON)
    with random_state_kept(), opened(ENVIRONMENT, environment, params) as (plugin, all_params):
        # A bad parameter raises an error here, since it is the caller's mistake and no finding.
        maker(ENVIRONMENT, plugin, all_params)
        trials = Trials(Subject(plugin, all_params, horizon))
        kernel_check = _KernelCheck()
        try:
            kernel_check.play(trials)  # first, since a difference may be why a step is refused
            rule_findings = _apply_rules(trials)
        except CannotPlay as failure:
            rule_findings = [Finding(Check.STEPS, passed=False, detail=str(failure))]
        return rule_findings + kernel_check.findings()


def check_environment(
    environment: str | Callable[..., Any],
    *,
    params: Mapping[str, Any] | None = None,
    horizon: int = 1000,
) -> None:
    """Check an environment as ``capbench check-environment`` does; made to be called from a test.

    Its steps must have the right shapes and finite values, a seed must fix its world, and policies
    that act differently must meet the same noise. Its kernel `step`, if it has one, must do the
    same compiled and as plain Python.

    Raises:
        PluginError: listing each failure and what to change.
    """
    __tracebackhide__ = True
    raise_failures(findings(environment, params, horizon), PluginError)
