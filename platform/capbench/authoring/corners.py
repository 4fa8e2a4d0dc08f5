"""Instances at the edges of the model, where policies tend to break."""

from typing import Any, NamedTuple

from capbench.contracts.problem import Problem
from capbench.worlds.instance import Instance


class Corner(NamedTuple):
    name: str
    instance: Instance
    horizon: int

    @property
    def problem(self) -> Problem:
        return self.instance.problem(self.horizon)


def _corner(name: str, horizon: int = 200, **changes: Any) -> Corner:
    usual = {"capacity": [3, 2, 4], "utility": [4.0, 2.0, 1.0], "plays": 11}
    return Corner(name, Instance(**{**usual, "cost": 0.1, "sigma": 0.5, **changes}), horizon)


CORNERS = (
    _corner("an ordinary instance", 600),
    _corner(
        "the paper's size",
        300,
        capacity=[10 + k * 7 % 11 for k in range(20)],
        utility=[1 + k * 13 % 20 / 2 for k in range(20)],
        plays=330,
    ),
    _corner("one arm", capacity=[4], utility=[2.0]),
    _corner("one arm and one play", capacity=[1], utility=[2.0], plays=1),
    _corner("as many plays as arms", capacity=[1, 1, 1], plays=3),
    _corner("fewer plays than arms", plays=2),
    _corner("no spare play", plays=9),
    _corner("abundant capacity", plays=5),
    _corner("a capacity above the plays", capacity=[30, 2, 4], plays=8),
    _corner("no noise", sigma=0.0),
    _corner("no cost", cost=0.0),
    _corner("one round", 1),
    _corner("utilities at and below the cost", utility=[4.0, 0.1, 0.0]),
    _corner("equal utilities", utility=[2.0, 2.0, 2.0]),
    _corner("a σ told ten times too small", sigma=5.0, assumed_sigma=0.5),
    _corner("heavy tails", noise="student-t"),
    _corner(
        "Bernoulli rewards",
        utility=[0.9, 0.5, 0.2],
        reward="per-play",
        noise="bernoulli",
        sigma=None,
    ),
    _corner("a demand that changes", demand={"every": 20, "plays": [11, 4, 0]}),
    _corner("curves", capacity=None, utility=None, curves={"a": {1: 4, 4: 8, 8: 5}, "b": {2: 3}}),
)
