"""The servers, the load and the changes, as a scenario gives them."""

from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

import capbench
from capbench_serving.arrays import Floats

CONNECTIONS = 10_000  # the most requests that the router holds at once. It refuses the next
Positive = Annotated[float, Field(gt=0, lt=1e12)]
Count = Annotated[int, Field(ge=1, le=CONNECTIONS)]


class _Keys(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    def _one_of(self, *names: str) -> None:
        if sum(getattr(self, name) is not None for name in names) != 1:
            raise ValueError(f"needs exactly one of {', '.join(names)}")


class Server(_Keys):
    curve: Annotated[dict[Count, Positive], Field(min_length=1)] | None = None
    seconds: Positive | None = None
    slots: Count = CONNECTIONS
    backlog: Annotated[int, Field(ge=0, le=CONNECTIONS)] = CONNECTIONS

    @model_validator(mode="after")
    def _has_a_speed(self) -> Self:
        self._one_of("curve", "seconds")
        return self

    def paces(self) -> Floats:
        """By the requests in service, the work a second that each of them gets."""
        if self.curve is None:
            return np.full(CONNECTIONS + 1, 1 / (self.seconds or 1))
        loads, rates = zip((0, 0.0), *sorted(self.curve.items()), strict=True)
        every = np.arange(CONNECTIONS + 1)
        return np.asarray(np.interp(every, loads, rates) / np.maximum(every, 1))


class Load(_Keys):
    rate: Positive | None = None
    users: Count | None = None
    trace: Path | None = None
    speed: Positive = 1.0

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        self._one_of("rate", "users", "trace")
        if self.speed != 1 and self.trace is None:
            raise ValueError("has a speed only with a trace")
        return self


class Lognormal(_Keys):
    lognormal: Annotated[float, Field(ge=0, le=5)]


class Change(_Keys):
    at: Annotated[int, Field(ge=1)]
    server: str
    speed: Annotated[float, Field(ge=0, lt=1e6)]


Keys = TypeVar("Keys", bound=_Keys)


def checked(keys: type[Keys], given: Any, name: str) -> Keys:
    """Some plain data as `keys`. `name` begins the message about a mistake."""
    try:
        return keys.model_validate(given)
    except ValidationError as errors:
        first = errors.errors()[0]
        cause = first["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if first["type"] in ("extra_forbidden", "model_type"):
            cause = f"must be a mapping with keys among {', '.join(keys.model_fields)}"
        place = ".".join(map(str, (name, *first["loc"])))
        raise capbench.InputError(f"{place}: {cause}") from None
