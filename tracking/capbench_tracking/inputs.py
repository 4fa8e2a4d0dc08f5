"""The inputs of a trial: what users' plugins read besides their source and their parameters.

Each batch of trials is stored with its inputs, and each request with the inputs as they were in
its run. A trial counts for a request only if all of its inputs are among the request's.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import NamedTuple

Inputs = Mapping[str, str]
"""The fingerprint of each input of one plugin, by a name such as `file:weights.npy`."""

InputsByVersion = Mapping[str, Inputs]
"""The inputs of some users' plugins, by the version of each. Built-in plugins have none."""


class Reading(NamedTuple):
    """An input's name, and the fingerprint that it had when a plugin read it."""

    name: str
    fingerprint: str


class InputKind(Enum):
    """What an input's fingerprint is of. The value begins the input's name."""

    FILE = "file"  # the content of a file
    TREE = "data"  # the content of a file, or of a whole folder
    LISTING = "folder"  # the names in a folder
    ENTRIES = "entries"  # the names in a folder, each with its size and time
    LINK = "link"  # where a path leads, if it has a symbolic link in it
    EXISTENCE = "path"  # whether a path is a file, a folder or nothing
    STATUS = "status"  # the size and the time of a file
    VARIABLE = "variable"  # the value of an environment variable
    LIBRARY = "library"  # the release of a library
    PLATFORM = "platform"  # the version of Python, or of a library that capbench itself needs
    PLACE = "place"  # the folders from which a plugin could have built an absolute path
    UNSEEN = "unseen"  # a reason why we cannot see all inputs, with a fingerprint unique to the run

    def named(self, subject: str) -> str:
        """Return the name of the input of this kind for a path, a variable or a library."""
        return f"{self.value}:{subject}"


def kind_of(name: str) -> InputKind:
    return InputKind(name.partition(":")[0])


def subject_of(name: str) -> str:
    """Return the path, the variable or the library in an input's name."""
    return name.partition(":")[2]


def is_circumstance(name: str) -> bool:
    """Whether an input only says where a trial was played, and so differs between colleagues.

    A change in one has trials played again, but rows that differ in nothing else are comparable.
    """
    return kind_of(name) in (InputKind.PLATFORM, InputKind.PLACE)


def still_hold(stored: Inputs | None, current: Inputs | None) -> bool:
    """Whether all stored inputs are as they are now.

    None stands for a built-in plugin, and for one of a user's that an early release stored.
    """
    if stored is None or current is None:
        return stored is None and current is None
    return stored.items() <= current.items()


def are_comparable(stored: Inputs | None, current: Inputs | None) -> bool:
    """Whether all stored inputs are as they are now, circumstances aside."""
    if stored is None:
        return current is None
    essential = {name: value for name, value in stored.items() if not is_circumstance(name)}
    return still_hold(essential, current)


def changed_names(stored: Inputs, current: Inputs) -> list[str]:
    """Return the inputs that both have with different fingerprints."""
    return [name for name, value in stored.items() if current.get(name, value) != value]


@dataclass(frozen=True)
class EntryInputs:
    """The inputs of an entry's policy, of its environment, and of each metric by its version."""

    policy: Inputs | None = None
    environment: Inputs | None = None
    metrics: InputsByVersion = field(default_factory=dict)

    @classmethod
    def pick(
        cls, inputs: InputsByVersion, policy: str, environment: str, metrics: Iterable[str]
    ) -> "EntryInputs":
        """Pick out the inputs of some plugins, which are given by their versions."""
        of_metrics = {version: inputs[version] for version in metrics if version in inputs}
        return cls(inputs.get(policy), inputs.get(environment), of_metrics)

    def hold_for(self, current: "EntryInputs") -> bool:
        """Whether a trial with these inputs would be played just the same with the current ones."""
        if not still_hold(self.policy, current.policy):
            return False
        return still_hold(self.environment, current.environment)

    def to_json(self) -> str:
        return json.dumps(asdict(self), sort_keys=True)

    @classmethod
    def from_json(cls, text: str | bytes) -> "EntryInputs":
        return cls(**json.loads(text))
