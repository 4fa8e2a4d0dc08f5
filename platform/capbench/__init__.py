"""Benchmarks for multi-play bandits with shareable arm capacities.

The names in ``__all__`` are the public interface; every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Loaded on first use, so that `capbench --help` pays for neither NumPy nor MLflow.
_MODULES = {
    "api": ["run", "tune"],
    "authoring.check_environment": ["check_environment"],
    "authoring.check_policy": ["check_policy"],
    "direct": ["make_policy", "simulate"],
    "errors": ["CapbenchError", "InputError", "NotApplicable", "PluginError", "PolicyError"],
    "model.instance": ["Instance"],
    "model.policy": ["Policy"],
    "model.problem": ["Problem"],
    "model.environment": ["Environment", "Step"],
    "model.trace": ["Trace"],
    "worlds": ["instance_of"],
    "results": ["Results", "load"],
    "simulation.trial": ["Trial"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if TYPE_CHECKING:
    from capbench import theory as theory
    from capbench.api import run as run
    from capbench.api import tune as tune
    from capbench.authoring.check_environment import check_environment as check_environment
    from capbench.authoring.check_policy import check_policy as check_policy
    from capbench.direct import make_policy as make_policy
    from capbench.direct import simulate as simulate
    from capbench.errors import CapbenchError as CapbenchError
    from capbench.errors import InputError as InputError
    from capbench.errors import NotApplicable as NotApplicable
    from capbench.errors import PluginError as PluginError
    from capbench.errors import PolicyError as PolicyError
    from capbench.model.environment import Environment as Environment
    from capbench.model.environment import Step as Step
    from capbench.model.instance import Instance as Instance
    from capbench.model.policy import Policy as Policy
    from capbench.model.problem import Problem as Problem
    from capbench.model.trace import Trace as Trace
    from capbench.results import Results as Results
    from capbench.results import load as load
    from capbench.simulation.trial import Trial as Trial
    from capbench.worlds import instance_of as instance_of
else:
    __all__ = sorted([*_HOMES, "theory"])

    def __getattr__(name: str) -> Any:
        if name == "theory":
            return import_module("capbench.theory")
        if name not in _HOMES:
            raise AttributeError(f"module 'capbench' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"capbench.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
