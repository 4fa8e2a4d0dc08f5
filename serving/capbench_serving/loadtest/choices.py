"""How the user asks for a load test to be read."""

from collections.abc import Sequence
from dataclasses import dataclass

from capbench import InputError
from capbench_serving.tables.text import quoted, tidy


@dataclass(frozen=True, kw_only=True)
class Choices:
    """Flags of `capbench fit`. With `for_queues`, a load is requests in flight, never users."""

    arm_columns: Sequence[str] = ()
    arm_pattern: str | None = None
    plays_column: str | None = None
    reward_column: str | None = None
    latency_column: str | None = None
    latency_target: float | None = None
    error_column: str | None = None
    max_errors: float | None = None
    start_column: str | None = None
    duration_column: str | None = None
    time_unit: str | None = None
    request_size: float | None = None
    where: Sequence[str] = ()
    ignored: Sequence[str] = ()
    decimal: str | None = None
    for_queues: bool = False

    def __post_init__(self) -> None:
        for text in self.where:
            if "=" not in text:
                raise InputError(f"--where {quoted(text)}: write COLUMN=VALUE, as in model=large")
        if not all(map(tidy, self.named)):
            raise InputError("a column's name cannot be empty")
        if (self.start_column is None) != (self.duration_column is None):
            raise InputError("give both --start-column and --duration-column, or neither")
        amounts = {"latency-target": self.latency_target, "request-size": self.request_size}
        for flag, value in amounts.items():
            if value is not None and not 0 < value < float("inf"):
                raise InputError(f"--{flag} must be a number above 0, not {value:g}")
        if not (self.max_errors or 0) >= 0:
            raise InputError(f"--max-errors must be 0 or more, not {self.max_errors}")

    @property
    def filters(self) -> list[str]:
        """The columns that pick out rows."""
        return [*self.arm_columns, *(text.partition("=")[0] for text in self.where)]

    @property
    def named(self) -> list[str]:
        """All the columns that the flags name."""
        figures = self.plays_column, self.reward_column, self.latency_column, self.error_column
        others = (*figures, self.start_column, self.duration_column)
        return [*self.filters, *(name for name in others if name is not None)]

    @property
    def needs_latency(self) -> bool:
        """Whether each run must have one. With `for_queues` the simulation gives the latency."""
        return bool(self.latency_column or (self.latency_target and not self.for_queues))

    @property
    def mark(self) -> str | None:
        """The decimal mark, if the user gives it."""
        return {"point": ".", "comma": ","}.get(self.decimal or "")
