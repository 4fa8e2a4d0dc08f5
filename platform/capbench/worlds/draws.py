"""Values that a seed draws."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from capbench.common.streams import stream
from capbench.common.values import Floats


@dataclass(frozen=True)
class Draw:
    """How each arm, or each change, gets a value."""

    kind: Literal["list", "integers", "choice", "uniform", "loguniform"]
    values: tuple[Any, ...]

    def sample(self, seed: int, purpose: Literal["capacity", "utility"], arms: int) -> Any:
        """One value an arm. With more arms, the first ones stay the same."""
        if self.kind == "list":
            return self.values
        rng = stream(seed, purpose)
        if self.kind == "choice":
            return np.array(self.values)[rng.integers(len(self.values), size=arms)].tolist()
        low, high = self.values
        if self.kind == "integers":
            return rng.integers(low, high + 1, arms).tolist()
        if self.kind == "uniform":
            return rng.uniform(low, high, arms).tolist()
        # NumPy's exp differs in the last digit between processors.
        logs = rng.uniform(math.log(low), math.log(high), arms).tolist()
        return [min(max(math.exp(log), low), high) for log in logs]

    def quantiles(self, chances: Floats) -> Any:
        """One value for each number that is uniform on [0, 1)."""
        if self.kind == "choice":
            return np.array(self.values)[(chances * len(self.values)).astype(np.int64)]
        low, high = self.values
        if self.kind == "integers":
            return low + np.floor(chances * (high - low + 1))
        if self.kind == "uniform":
            return low + chances * (high - low)
        return [min(low * math.pow(high / low, chance), high) for chance in chances.tolist()]

    def written(self) -> Any:
        """As a scenario gives it."""
        return list(self.values) if self.kind == "list" else {self.kind: list(self.values)}
