"""The two adaptive policies each put a watch and a guard around a learner."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from capbench import CompiledPolicy, Problem
from capbench_policies.adaptive.guard import Guard, new_guard
from capbench_policies.adaptive.watch import Watch, changes_seen, new_watch


class AdaptivePolicy(CompiledPolicy):
    """This holds the parameters and the diagnostics that both adaptive policies have."""

    def __init__(
        self,
        problem: Problem,
        rng: np.random.Generator,
        *,
        min_plays: int | Sequence[int] = 0,
        max_plays: int | Sequence[int] | None = None,
        max_moves: int | None = None,
    ) -> None:
        super().__init__(problem, rng)
        self._watch = new_watch(problem)
        guard = new_guard(problem, min_plays, max_plays, max_moves)
        self.state = self._initial_state(self._watch, guard)

    @abstractmethod
    def _initial_state(self, watch: Watch, guard: Guard) -> tuple[object, ...]:
        """Return the state of the kernels before the first round."""

    def diagnostics(self) -> dict[str, float]:
        return {"restarts": float(changes_seen(self._watch))}
