"""A policy as a parameter of another."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import core_schema

from capbench.contracts.policy import Policy, Problem
from capbench.errors import InputError
from capbench.parsing.calls import split_call
from capbench.plugins import registry
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import maker, plain


class PolicyMaker:
    """Makes a policy when it is called with ``(problem, rng)``.

    A parameter with this annotation takes any policy, named as in a scenario. That policy's code
    is then part of the version, and travels with it.

    Args:
        policy: a name with any parameters, a class, or a mapping with ``name`` and ``params``.
    """

    def __init__(self, policy: Any) -> None:
        if isinstance(policy, PolicyMaker):
            vars(self).update(vars(policy))
            return
        keys = policy if isinstance(policy, Mapping) else {"name": policy}
        name, params = keys.get("name"), keys.get("params") or {}
        if not isinstance(name, str | Path | type) or keys.keys() - {"name", "params"}:
            raise InputError("a policy: a name, a class, or a mapping with `name` and `params`")
        name, inline = (name, {}) if isinstance(name, type) else split_call(str(name))
        self._name: Any = name
        self._params: dict[str, Any] = {**inline, **params}
        self._as_given: Any = {"name": getattr(name, "__name__", name), "params": self._params}
        if isinstance(policy, str | type):
            self._as_given = getattr(policy, "__name__", policy)
        self._make: Callable[..., Policy] | None = None

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Policy:
        if self._make is None and isinstance(self._name, type):
            self._make = maker(POLICY, POLICY.checked(self._name), self._params)
        elif self._make is None:
            with registry.find(self._name).loaded(stay=True) as found:
                self._make = maker(POLICY, found, self._params)
        return self._make(problem, rng)

    def _with(self, make: Callable[..., Policy]) -> "PolicyMaker":
        """A copy that calls the code which a run has loaded."""
        copy = PolicyMaker(self)
        copy._make = make
        return copy

    def __repr__(self) -> str:
        return f"PolicyMaker({plain(self._as_given)!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        return core_schema.no_info_plain_validator_function(cls)
