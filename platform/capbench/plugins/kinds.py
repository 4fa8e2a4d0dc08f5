"""The three kinds of plugin, and what each must be."""

import inspect
from dataclasses import dataclass
from typing import Any

from capbench.contracts import names
from capbench.contracts.environment import Environment
from capbench.contracts.policy import Policy
from capbench.errors import InputError


@dataclass(frozen=True)
class Kind:
    """One kind of plugin.

    Attributes:
        leading: the arguments that capbench passes, before the user's parameters.
        meanings: the attributes of its class or function that capbench reads.
    """

    noun: str
    plural: str
    leading: tuple[str, ...]
    base: type | None
    may_be_function: bool
    meanings: tuple[names.Meaning, ...]

    def __reduce__(self) -> str:
        return self.noun.upper()  # there are only these three, also after unpickling

    @property
    def group(self) -> str:
        """The name of its group of entry points."""
        return f"capbench.{self.plural}"

    @property
    def form(self) -> str:
        """What such a plugin must be, in words."""
        forms = [f"subclass of capbench.{self.base.__name__}"] if self.base else []
        if self.may_be_function:
            forms.append(f"function of ({', '.join(self.leading)})")
        return " or ".join(forms)

    def is_class(self, thing: Any) -> bool:
        return isinstance(thing, type) and self.base is not None and issubclass(thing, self.base)

    def is_function(self, thing: Any) -> bool:
        return self.may_be_function and callable(thing) and hasattr(thing, "__code__")

    def looks_like(self, thing: Any) -> bool:
        """Tell whether something in a file is one, when the user has not said which."""
        if not self.is_function(thing):
            return self.is_class(thing)
        return tuple(inspect.signature(thing).parameters)[: len(self.leading)] == self.leading

    def checked(self, thing: Any) -> Any:
        """Return `thing`, if it is a complete plugin of this kind."""
        if self.base and isinstance(thing, self.base):
            raise InputError(f"give the class {type(thing).__name__}, not an object of it")
        if not (self.is_class(thing) or self.is_function(thing)):
            raise InputError(f"{thing!r} is not a {self.form}")
        missing = sorted(getattr(thing, "__abstractmethods__", ()))
        if missing:
            raise InputError(f"{thing.__name__} must define {' and '.join(missing)}")
        clash = names.first_clash(thing, self.meanings)
        if clash:
            raise InputError(clash)
        return thing


POLICY = Kind(
    noun="policy",
    plural="policies",
    leading=("problem", "rng"),
    base=Policy,
    may_be_function=False,
    meanings=names.OF_POLICY_CLASS,
)
ENVIRONMENT = Kind(
    noun="environment",
    plural="environments",
    leading=("rng", "horizon"),
    base=Environment,
    may_be_function=True,
    meanings=names.OF_ENVIRONMENT_CLASS,
)
METRIC = Kind(
    noun="metric",
    plural="metrics",
    leading=("trace",),
    base=None,
    may_be_function=True,
    meanings=names.OF_METRIC,
)
