"""An environment whose rounds are compiled."""

import math
from typing import Any, ClassVar

import numpy as np

from capbench.common.values import Floats, Ints
from capbench.compiling.binding import Binding
from capbench.contracts.environment import Environment, Step
from capbench.contracts.kernels import STEP, Kernels, environment_program, kernels_of
from capbench.errors import PluginError


class CompiledEnvironment(Environment):
    """An environment made of `Kernels` over a state. It is an ordinary `Environment` too.

    Subclass it, give the class `kernels`, and have the constructor set `problem` and `state`. The
    other attributes are optional. They are arrays, which `step` may overwrite if the state has
    them too.

    Attributes:
        state: as for a `CompiledPolicy`.
        info: a `NamedTuple` of arrays for the policy to observe before each round, the first
            included. An array of no dimensions arrives as a number.
        capacity: as for any environment, with the type int64.
        changes: one int64, to raise when arms change in a way that `capacity` does not show.
        utility, best_action: for the table of arms.
        regret_by_arm: each arm's share of the last round's regret, for a replay.
    """

    kernels: ClassVar[Kernels]
    state: Any
    info: Any = None
    changes: Ints | None = None
    utility: Floats | None = None
    best_action: Ints | None = None
    regret_by_arm: Floats | None = None
    _stepping: Binding | None = None

    def _bound_to(self, action: Ints, reward: Floats, values: Floats, most: Ints) -> Binding:
        if not hasattr(getattr(self, "state", None), "_fields"):
            raise PluginError("its constructor must set self.state to a NamedTuple")
        if self.info is not None and not (
            hasattr(self.info, "_fields") and all(type(part) is np.ndarray for part in self.info)
        ):
            raise PluginError("its info must be a NamedTuple of arrays, which `step` overwrites")
        program = environment_program(kernels_of(type(self), ("step",)))
        return Binding(program, (self.state, action, reward, values, most))

    def _can_stay_compiled(self) -> bool:
        if getattr(self.step, "__func__", None) is not CompiledEnvironment.step:
            return False
        return not environment_program(kernels_of(type(self), ("step",))).is_uncompiled()

    def _info_now(self) -> dict[str, Any] | None:
        if self.info is None:
            return None
        pairs = zip(self.info._fields, self.info, strict=True)
        return {name: array.copy() if array.ndim else array.item() for name, array in pairs}

    def step(self, action: Ints) -> Step:
        if self._stepping is None:
            shape = self.problem.shape
            passed = np.zeros(shape, np.int64), np.zeros(shape)
            self._room = *passed, np.zeros(3), np.zeros(1, np.int64)
            self._stepping = self._bound_to(*self._room)
        plays, reward, values, _ = self._room
        plays[:] = action
        self._stepping.run(STEP, 0)
        value, best_value, regret = values.tolist()
        return Step(
            reward=reward.copy(),
            value=value,
            best_value=None if math.isnan(best_value) else best_value,
            info=self._info_now(),
            regret=None if math.isnan(regret) else regret,
            action=plays.copy(),
        )
