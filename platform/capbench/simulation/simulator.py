"""One trial from start to end. A compiled pair has the compiled loop; any other is stepped."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from capbench.common.streams import stream
from capbench.compiling import global_generators
from capbench.compiling.clock import CLOCK, ROUND, SEED
from capbench.compiling.jit import Mode, running
from capbench.compiling.watchdog import WATCHDOG
from capbench.contracts.compiled_policy import CompiledPolicy, kernels_decide_rounds
from capbench.contracts.environment import Environment
from capbench.contracts.policy import Policy
from capbench.contracts.quantities import check_may_have_regret
from capbench.errors import CapbenchError, IllegalAction, NotApplicable, PluginError, PolicyError
from capbench.simulation.bandit import Bandit
from capbench.simulation.checking import checked_numbers, measures_in
from capbench.simulation.players import Maker, Team, policy_for
from capbench.simulation.stepping import Stepper
from capbench.simulation.timeline import Timeline
from capbench.simulation.trial import Trial, trial_of
from capbench.worlds.instance import Instance
from capbench.worlds.instance_world import InstanceWorld

World = Instance | Environment
Worlds = Callable[[int], World]
"""Gives the world that a seed meets."""

_CALLERS_OF_KERNELS = (
    "capbench.contracts.compiled_",
    "capbench.simulation.bandit",
    "capbench.authoring.comparison.comparer",
)


def worlds_of(environment: Any, make: Callable[..., Any], horizon: int) -> Worlds:
    """The worlds of an environment, which `make` calls with its parameters.

    A class draws its own noise, so it gets the stream that an instance's noise comes from.
    """
    purpose = "noise" if isinstance(environment, type) else "environment"

    def world(seed: int) -> World:
        global_generators.seed_all(seed, "environment")
        made = make(stream(seed, purpose), horizon)
        if not isinstance(made, World):
            raise PluginError(f"it returned {reprlib.repr(made)}; it must be a capbench.Instance")
        return made

    return world


def open_bandit(
    worlds: World | Worlds, horizon: int, seed: int, **options: Any
) -> tuple[World, Bandit]:
    """What a seed meets, and the bandit that plays it. The `options` are those of `Bandit`."""
    CLOCK.position[SEED], CLOCK.position[ROUND] = seed, 0
    try:
        world = worlds if isinstance(worlds, World) else worlds(seed)
        if isinstance(world, Instance):
            played = InstanceWorld(stream(seed, "noise"), horizon, instance=world)
            return world, Bandit(played, horizon, **options)
        return world, Bandit(world, horizon, **options)
    except BaseException as error:
        raise _placed(error, f"seed {seed}, making the environment") from error.__cause__


def _open_trial(
    worlds: World | Worlds, horizon: int, seed: int, **options: Any
) -> tuple[World, Bandit]:
    """Open a bandit, and seed the global generators for the policy and the rounds."""
    world, bandit = open_bandit(worlds, horizon, seed, **options)
    global_generators.seed_all(seed, "rounds")
    if not isinstance(world, Instance):  # An instance is data, and its noise has its own stream.
        bandit.watch_draws()
    return world, bandit


def _player(policy: Policy, bandit: Bandit) -> Stepper | None:
    """Return what calls the policy from Python, or None if the compiled loop will call it."""
    by_row: dict[int | None, Policy] = {None: policy}
    if isinstance(policy, Team):
        by_row = dict(enumerate(policy.players))
    compiled = {
        row: player
        for row, player in by_row.items()
        if isinstance(player, CompiledPolicy) and kernels_decide_rounds(player)
    }
    if not bandit.is_compiled or len(compiled) < len(by_row):
        return Stepper(policy, bandit)
    for row, player in compiled.items():
        bandit.bind_policy(player, row)
    return None


@WATCHDOG.watching_trial(CLOCK)
def run_trial(
    make: Maker,
    worlds: World | Worlds,
    horizon: int,
    seed: int,
    *,
    trace: bool = False,
    timeline: Timeline | None = None,
    rounds: int | None = None,
) -> Trial:
    """Play a trial, or only its first `rounds`.

    What a plugin raises is raised here, with a note of the seed and round. The trial seeds the
    global random generators, so call it under `random_state_kept` in a process that is not ours.
    """
    start = CLOCK.now()
    world, bandit = _open_trial(
        worlds, horizon, seed, trace=trace, by_arm=timeline is not None, rounds=rounds
    )
    try:
        policy = policy_for(make, bandit.problem, seed)
    except BaseException as error:
        error.add_note(f"seed {seed}, in the constructor")
        raise
    place = ""
    try:
        stepper = _player(policy, bandit)
        for stop in [bandit.end] if timeline is None else timeline.rounds.tolist():
            (stepper.play if stepper else bandit.loop)(stop)
            if timeline is not None:
                timeline.note(bandit)
        place = "after the last round"
        diagnostics = stepper.diagnostics if stepper else None
        if diagnostics is None:
            diagnostics = checked_numbers(policy.diagnostics())
        place = "after the last round, in the environment"
        measures = measures_in(bandit.world)
        if bandit.regret is not None:
            check_may_have_regret(bandit.world)
    except BaseException as error:
        failed_in = CLOCK.position[ROUND]
        if not place and _may_be_a_kernels(error) and not isinstance(worlds, Environment):
            error = _with_its_line(error, make, worlds, horizon, seed, failed_in)
        is_the_worlds = bandit.is_at_fault and not isinstance(error, IllegalAction)
        place = place or f"round {failed_in}{', in the environment' if is_the_worlds else ''}"
        raise _placed(error, f"seed {seed}, {place}") from error.__cause__
    return trial_of(bandit, world, CLOCK.now() - start, measures, diagnostics)


def _may_be_a_kernels(error: BaseException) -> bool:
    """Whether an error came straight out of compiled code, and so has no line."""
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    caller = last.tb_frame.f_globals.get("__name__", "") if last else ""
    is_plugins_error = isinstance(error, Exception) and not isinstance(error, CapbenchError)
    return is_plugins_error and caller.startswith(_CALLERS_OF_KERNELS)


def _with_its_line(
    error: BaseException, make: Maker, worlds: World | Worlds, horizon: int, seed: int, t: int
) -> BaseException:
    """Play the seed again, and its round t uncompiled. Gives that error, if it is the same."""
    try:
        _, bandit = _open_trial(worlds, horizon, seed)
        policy = policy_for(make, bandit.problem, seed)
        stepper = _player(policy, bandit)
        (stepper.play if stepper else bandit.loop)(t - 1)
        bandit.uncompile()
        with running(Mode.UNCOMPILED), np.errstate(all="ignore"):
            (stepper or Stepper(policy, bandit)).play(t)
    except Exception as again:
        if type(again) is type(error):
            again.__suppress_context__ = True
            return again
    return error


def _placed(error: BaseException, place: str) -> BaseException:
    if isinstance(error, NotApplicable):
        # A plugin that could withdraw after seeing rewards would choose its own seeds.
        late = PolicyError(f"only a constructor may raise NotApplicable: {error}")
        if place.endswith("environment"):
            late = PluginError(f"only a policy may raise NotApplicable: {error}")  # type: ignore[assignment]
        error = late.with_traceback(error.__traceback__)
    error.add_note(place)
    return error
