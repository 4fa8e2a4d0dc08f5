"""A policy as a parameter of another."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from capbench.contracts.policy import Policy, Problem
from capbench.errors import InputError
from capbench.parsing.calls import split_call
from capbench.plugins import registry
from capbench.plugins.kinds import POLICY
from capbench.plugins.parameters import Params, maker
from capbench.plugins.plain import HasPlainForm, plain

_Make = Callable[[Problem, np.random.Generator], Policy]


def key_of(plain_policy: object) -> str:
    """Return the `repr` of the maker for a policy that is given as plain data."""
    return f"PolicyMaker({plain_policy!r})"


class PolicyMaker(HasPlainForm):
    """Makes a policy when it is called with ``(problem, rng)``.

    A parameter with this annotation takes any policy, named as in a scenario. That policy's code
    is then part of the version, and travels with it.

    Args:
        policy: a name with any parameters, a class, or a mapping with ``name`` and ``params``.
    """

    name_or_class: str | type
    params: Params

    def __init__(self, policy: Any) -> None:
        if isinstance(policy, PolicyMaker):
            vars(self).update(vars(policy))
            return
        keys = policy if isinstance(policy, Mapping) else {"name": policy}
        name = keys.get("name")
        if not isinstance(name, str | Path | type) or keys.keys() - {"name", "params"}:
            raise InputError("a policy: a name, a class, or a mapping with `name` and `params`")
        params_in_name: Params = {}
        if not isinstance(name, type):
            name, params_in_name = split_call(str(name))
        self.name_or_class = name
        self.params = {**params_in_name, **(keys.get("params") or {})}
        if isinstance(policy, str | type):
            self.as_given = getattr(policy, "__name__", policy)
        else:
            self.as_given = {"name": getattr(name, "__name__", name), "params": self.params}
        self._make: _Make | None = None

    def __call__(self, problem: Problem, rng: np.random.Generator) -> Policy:
        if self._make is None:
            self._make = self._find()
        return self._make(problem, rng)

    def _find(self) -> _Make:
        """Outside a run nobody has loaded the policy for us, so it is found on first use."""
        if isinstance(self.name_or_class, type):
            return maker(POLICY, POLICY.checked(self.name_or_class), self.params)
        with registry.find(self.name_or_class).loaded(stay=True) as policy_class:
            return maker(POLICY, policy_class, self.params)

    def __repr__(self) -> str:
        return key_of(plain(self.as_given))

    @classmethod
    def __get_pydantic_core_schema__(
        cls, source: type, handler: GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(cls)


class LoadedPolicyMaker(PolicyMaker):
    """A copy of a maker that calls the code which a run has loaded."""

    def __init__(self, original: PolicyMaker, make: _Make) -> None:
        super().__init__(original)
        self._make = make
