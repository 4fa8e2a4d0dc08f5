"""A world being played: an environment with its ledger."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from capbench.common import limits
from capbench.common.values import Floats, Ints
from capbench.compiling import global_generators
from capbench.compiling.binding import Binding
from capbench.compiling.clock import CLOCK
from capbench.contracts import compiled_environment, names
from capbench.contracts.compiled_environment import CompiledEnvironment
from capbench.contracts.compiled_policy import CompiledPolicy, policy_kernels, read_only
from capbench.contracts.environment import Environment
from capbench.contracts.kernel_owner import bind, state_of
from capbench.contracts.kernels import observing_program, policy_program
from capbench.errors import InputError, PluginError
from capbench.simulation import checking
from capbench.simulation import ledger as ledgers
from capbench.simulation.checking import checked_bounds
from capbench.simulation.ledger import Ledger
from capbench.simulation.players import own_row

_NO_INTS, _NO_FLOATS = np.empty(0, np.int64), np.empty(0)
_NO_TRACE = np.empty((0, 0), np.int64), np.empty((0, 0))


def _trace(rounds: int, size: int) -> tuple[Ints, Floats]:
    if rounds * size > limits.TRACE_VALUES:
        raise InputError(f"a trace holds at most {limits.TRACE_VALUES:,} rounds × arms")
    return np.zeros((rounds, size), np.int64), np.zeros((rounds, size))


def _check_names(world: Environment) -> None:
    clash = names.first_clash(world, names.OF_ENVIRONMENT_OBJECT)
    if clash:
        raise PluginError(clash)
    if isinstance(world, CompiledEnvironment):
        compiled_environment.check_attributes(world)


class Bandit:
    """Plays rounds one by one for the stepped loop, or many at once in the compiled one.

    Attributes:
        end: the last round to play: the horizon, unless the trial is cut short.
        is_compiled: whether the world's rounds need no Python.
    """

    def __init__(
        self,
        world: Environment,
        horizon: int,
        *,
        trace: bool = False,
        by_arm: bool = False,
        rounds: int | None = None,
    ) -> None:
        """With `rounds`, it ends at the last checkpoint among so many. The policy is not told."""
        if getattr(world, "_capbench_played", False):
            raise InputError("this environment has been played. Give its class, or a new object")
        object.__setattr__(world, "_capbench_played", True)
        self.world, self.problem = world, checking.problem_of(world, horizon)
        _check_names(world)
        checkpoints = ledgers.blank_checkpoints(horizon)
        if rounds is not None:
            checkpoints = checkpoints[checkpoints["round"] <= rounds]
        self.end: int = horizon if rounds is None else checkpoints[-1]["round"].item()
        self.ledger = self._new_ledger(checkpoints, trace, by_arm)
        self._info = checking.checked_info(world.first_info, "first_info is")
        self._watches_draws = False
        self._attach()

    def _new_ledger(self, checkpoints: Any, trace: bool, by_arm: bool) -> Ledger:
        world, arms = self.world, self.problem.arms
        groups = np.array(self.problem.groups or [self.problem.plays], np.int64)
        summed, applied, capacity, last, lower, upper, since = np.zeros((7, arms), np.int64)
        action, wanted = np.zeros((2, len(groups) * arms), np.int64)
        players = np.zeros(len(groups) if self.problem.decentralised else 1, ledgers.PLAYER)
        players["settled"] = True  # until `bind_policy` gives them kernels
        changes, regret_by_arm = _NO_INTS, _NO_FLOATS
        if isinstance(world, CompiledEnvironment):
            capacity = checking.live_array(world, "capacity", np.int64, arms)
            changes = checking.live_array(world, "changes", np.int64, 1)
            if by_arm:
                regret_by_arm = checking.live_array(world, "regret_by_arm", np.float64, arms)
        totals = np.zeros(1, ledgers.TOTALS)
        totals["plays"] = self.problem.plays
        return Ledger(
            totals,
            checkpoints,
            players,
            np.zeros(len(global_generators.NAMES), ledgers.DRAWS),
            groups,
            action,
            np.zeros(len(action)),
            np.zeros(3),
            np.zeros(1, np.int64),
            wanted,
            summed if len(groups) > 1 else action,
            applied,
            capacity,
            last,
            changes,
            lower,
            upper,
            since,
            regret_by_arm,
            np.zeros(arms) if by_arm else _NO_FLOATS,
            np.zeros(arms) if len(regret_by_arm) else _NO_FLOATS,
            *(_trace(self.end, len(action)) if trace else _NO_TRACE),
        )

    def _attach(self) -> None:
        """Make all that holds addresses, which a copy of this object cannot take over."""
        world, ledger = self.world, self.ledger
        self._totals, shape = ledger.totals[0], self.problem.shape
        self._action, self._reward = ledger.action.reshape(shape), ledger.reward.reshape(shape)
        given = ledger, CLOCK.shared_position(), global_generators.traces()
        self._bindings = [Binding(ledgers.PROGRAM, given)]
        self._run = self._bindings[0].run
        self.is_compiled = False
        if isinstance(world, CompiledEnvironment):
            self._attach_kernels(world)

    def _attach_kernels(self, world: CompiledEnvironment) -> None:
        """Have the ledger call a world's kernels, unless its steps need Python."""
        self.is_compiled = compiled_environment.kernels_decide_steps(world)
        if self.is_compiled:
            outputs = self._action, self._reward, self.ledger.values, self.ledger.most_to_skip
            program = compiled_environment.program_of(world)
            self._link(self._totals, "world", bind(world, program, (state_of(world), *outputs)))

    def _link(self, record: Any, name: str, binding: Binding) -> None:
        self._bindings.append(binding)
        record[name], record[f"{name}_block"] = binding.address, binding.block

    def __getstate__(self) -> dict[str, Any]:
        attached = "_totals", "_action", "_reward", "_bindings", "_run"
        return {name: value for name, value in vars(self).items() if name not in attached}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if len(self.ledger.groups) == 1:  # a copy has made two arrays of these
            self.ledger = self.ledger._replace(by_arm=self.ledger.action)
        self._attach()

    @property
    def round(self) -> int:
        """The rounds played so far."""
        return int(self._totals["round"])

    @property
    def regret(self) -> float | None:
        """The regret so far, if the world has a best value."""
        totals = self._totals
        if totals["round"] and not totals["has_best"]:
            return None
        return float(totals["banked"] + totals["gap"] * totals["streak"])

    @property
    def value(self) -> float:
        """The sum of the values so far."""
        totals = self._totals
        return float(totals["value_banked"] + totals["value"] * (self.round - totals["value_from"]))

    @property
    def is_at_fault(self) -> bool:
        """Whether the last error came from the environment."""
        return bool(self._totals["in_world"])

    def watch_draws(self) -> None:
        """From now on, refuse a round whose noise a policy's global draws have shifted."""
        self._watches_draws = True
        self._run(ledgers.START, 0)

    def info(self) -> Mapping[str, Any] | None:
        """What the policy is told before the coming round."""
        if isinstance(self.world, CompiledEnvironment) and (self.is_compiled or not self.round):
            return compiled_environment.current_info(self.world)
        return self._info

    def step(self, action: Ints) -> Floats:
        """Play one round, and give each arm's reward. `action` becomes what was applied."""
        self._action[:] = action
        if self._watches_draws:
            global_generators.drop_spare_normals()
        fault = self._run(ledgers.PLAY_ROUND, 0) if self.is_compiled else self._step_in_python()
        if fault:
            raise checking.error_for(fault, self.ledger)
        action[:] = self._action
        return self._reward.copy()

    def _step_in_python(self) -> int:
        ledger = self.ledger
        rows = ledger.action.reshape(len(ledger.groups), -1).tolist()
        for row, most in zip(rows, ledger.groups.tolist(), strict=True):
            if min(row) < 0 or sum(row) > most:
                return ledgers.ILLEGAL
        self._totals["in_world"] = 1
        if self._watches_draws:
            self._run(ledgers.BEGIN_ROUND, 0)
        step = self.world.step(self._action.copy())
        checking.write_step(step, self._action, self._reward, ledger.values)
        self._info = checking.checked_info(step.info, "step() returned an info that is")
        self._read_capacity()
        fault = self._run(ledgers.RECORD_ROUND, 0)
        self._totals["in_world"] = fault != ledgers.OK
        return fault

    def _read_capacity(self) -> None:
        given = self.world.capacity
        if given is None and len(self.ledger.capacity) and not self.round:
            self.ledger = self.ledger._replace(capacity=_NO_INTS)
            self._attach()
        if (given is not None) != bool(len(self.ledger.capacity)):
            raise PluginError("capacity must be set in every round or in none")
        if given is not None:
            self.ledger.capacity[:] = checking.whole_by_arm(
                given, (self.problem.arms,), "capacity is"
            )

    def record_bounds(self, bounds: Any) -> None:
        """Take the bounds, or None, that the policy reports after a round."""
        self._totals["has_bounds"] = bounds is not None
        if bounds is None:
            self.ledger.since[:] = 0
        else:
            self.ledger.lower[:], self.ledger.upper[:] = checked_bounds(bounds, self.problem.arms)
            self._run(ledgers.RECORD_BOUNDS, 0)

    def repeat_bounds(self) -> None:
        """Take the last bounds again, for the round just played."""
        if self._totals["has_bounds"]:
            self._run(ledgers.RECORD_BOUNDS, 0)

    def bind_policy(self, policy: CompiledPolicy, player: int | None) -> None:
        """Have `loop` call a policy's kernels: on a player's row, or else on the whole action."""
        kernels = policy_kernels(policy)
        state = state_of(policy)
        record = self.ledger.players[player or 0]
        row = ... if player is None else player
        arguments = (
            state,
            self._action[row],
            self._reward[row],
            self.ledger.lower,
            self.ledger.upper,
        )
        self._link(record, "policy", bind(policy, policy_program(kernels), arguments))
        record["settled"] = False
        self._totals["has_bounds"] = kernels.bounds is not None and player is None

        info = self.world.info if isinstance(self.world, CompiledEnvironment) else None
        if kernels.observe and info:
            if player is not None:
                players_rows = own_row(info._asdict(), player, len(self.ledger.groups))
                info = info._make(players_rows.values())
            observer = bind(policy, observing_program(kernels), (state, read_only(info)))
            self._link(record, "observer", observer)

    def loop(self, until: int) -> None:
        """Run the compiled loop up to a round."""
        self._totals["until"] = until
        while (outcome := self._run(ledgers.LOOP, 0)) == ledgers.PAUSED:
            pass
        if outcome != ledgers.OK:
            raise checking.error_for(outcome, self.ledger)

    def hold(self, until: int, *, stop_at_change: bool) -> bool:
        """Repeat the last action and bounds up to a round. Says whether a change stopped that."""
        episodes = int(self._totals["episodes"])
        self._totals["settled"], self._totals["stop_at_change"] = True, stop_at_change
        self.loop(until)
        return stop_at_change and bool(self._totals["episodes"] != episodes)

    def finish(self) -> dict[str, Any]:
        """The totals by name, after the last round."""
        self._run(ledgers.FINISH, 0)
        return dict(zip(ledgers.TOTALS.names or (), self._totals.item(), strict=True))

    def uncompile(self) -> None:
        """From now on step the world from Python, in the mode that kernels then run in."""
        self._info = self.info()
        self.is_compiled = False
