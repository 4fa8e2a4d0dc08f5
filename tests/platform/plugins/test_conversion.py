"""A parameter arrives as its annotation says, or is refused."""

import dataclasses
import enum
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Annotated, Literal, TypedDict

import numpy as np
import pytest
from numpy.typing import ArrayLike, NDArray

from capbench import InputError, Policy, Problem, make_policy
from capbench.plugins.plain import plain

PROBLEM = Problem(arms=1, plays=1, horizon=1, sigma=1)


class Mode(enum.Enum):
    LOW = "low"
    HIGH = "high"


Level = enum.IntEnum("Level", "ONE TWO")


@dataclasses.dataclass
class Config:
    rate: float


class Options(TypedDict):
    mode: Mode


class Idle(Policy):
    """The base of policies that are only made, and never played."""

    def select(self):
        return [0]

    def update(self, action, reward):
        pass


def received(kind, value, default=None):
    """Return what a policy gets for `value`, if `kind` is its parameter's annotation."""

    class Takes(Idle):
        def __init__(self, problem, rng, *, x=default):
            self.x = x

    if kind is not None:
        Takes.__init__.__annotations__["x"] = kind
    return make_policy(Takes, PROBLEM, params={"x": value}).x


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (Mode, "high", Mode.HIGH),
        (Mode, "HIGH", Mode.HIGH),
        (Mode | None, "low", Mode.LOW),
        (list[Mode], ["low", "high"], [Mode.LOW, Mode.HIGH]),
        (Level, 2, Level.TWO),
        (Level, "two", Level.TWO),
        (Path, "a/b", Path("a/b")),
        (str | Path, ".", "."),
        (str | Path, "s3://bucket", "s3://bucket"),
        (np.ndarray, [1, "1e-3"], np.array([1, 0.001])),
        (Annotated[np.ndarray, "weights"], [1], np.array([1.0])),
        (NDArray[np.floating], [1], np.array([1.0])),
        (ArrayLike, 2.0, 2.0),
        (ArrayLike, np.ones(1), np.ones(1)),
        (Iterable[int], [2], [2]),
        (Options, {"mode": "low"}, {"mode": Mode.LOW}),
        (np.ndarray | None, [[1.5], [2]], np.array([[1.5], [2]])),
        (NDArray[np.float64], [1, 2], np.array([1.0, 2.0])),
        (NDArray[np.int64], [1.0, 2e3], np.array([1, 2000])),
        (ArrayLike, [1, 2], [1, 2]),
        (np.float64, "0.5", 0.5),
        (dict[str, float], {"a": "1e3"}, {"a": 1000.0}),
        (set[int], [1, 1.0], {1}),
        (tuple[int, float], [1, 2], (1, 2.0)),
        (Sequence[int], np.array([1, 2]), [1, 2]),
        (Config, {"rate": 2}, Config(2.0)),
        (Callable[[int], int], abs, abs),
        (int | str, "5", "5"),
        (float | None, "5", 5.0),
        (float, None, None),
        (Literal["a", 1], 1, 1),
    ],
)
def test_a_value_is_converted(kind, value, expected):
    assert repr(received(kind, value)) == repr(expected)


def test_without_an_annotation_the_default_says_what_it_is():
    assert received(None, "high", Mode.LOW) is Mode.HIGH
    assert received(None, "b", Path("a")) == Path("b")
    assert received(None, [3], np.ones(1)).dtype == np.float64
    assert received(None, None, Path("a")) is None


def test_a_default_is_converted_as_a_given_value_is():
    class Mistyped(Idle):
        def __init__(self, problem, rng, *, mode: Mode = "low"):
            self.mode = mode

    assert make_policy(Mistyped, PROBLEM).mode is Mode.LOW


@pytest.mark.parametrize(
    ("kind", "value", "wanted"),
    [
        (Mode, "typo", "'low' or 'high'"),
        (list[Mode], ["low", 3], "a list with each item 'low' or 'high'"),
        (Path, 3, "a path"),
        (np.ndarray, "a", "a list of numbers"),
        (np.ndarray, [[1], [1, 2]], "a list of numbers"),
        (NDArray[np.int64], [0.5], "a list of whole numbers"),
        (dict[str, float], {"a": "b"}, "a number"),
        (tuple[int, int], [1], "of the declared form"),
        (Callable[[int], int], "abs", "callable"),
        (float, True, "a number"),
        (Annotated[float, "rate"], True, "a number"),
        (float | None, "x", "a number or null"),
        (NDArray[np.float32], [1e300], "a list of numbers"),
        (complex | bytes, [1], ".*"),
    ],
)
def test_a_value_that_cannot_be_converted_is_refused(kind, value, wanted):
    with pytest.raises(InputError, match=f"x: must be {wanted}"):
        received(kind, value)


def test_an_array_has_another_version_than_the_list_that_the_first_release_passed():
    assert plain({"w": np.ones(1)}, exact=True) != plain({"w": [1.0]}, exact=True)


def test_a_member_whose_value_is_none_is_not_taken_for_any_text():
    Decay = enum.Enum("Decay", {"OFF": None, "FAST": "fast", "HALF": 0.5})
    chosen = [received(Decay, value).name for value in ("fast", "half", "5e-1", "off")]
    assert chosen == ["FAST", "HALF", "HALF", "OFF"]
    with pytest.raises(InputError, match="must be"):
        received(Decay, "fsat")
