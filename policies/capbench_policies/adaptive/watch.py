"""Noticing that an arm has changed, and probing for the changes that would otherwise be silent.

Each arm's surprises, its rewards less their forecasts in standard deviations, are summed both ways
(Page's CUSUM). No one surprise can pass the threshold, so an outlier is only looked at again.
"""

import math
from typing import NamedTuple

import numpy as np

from capbench import Problem, jit
from capbench_policies.arrays import Ints, Records

LEARN, IGNORE, RESTART = range(3)

# In standard deviations. With Gaussian noise, an arm has about one false alarm in 400,000 rounds.
_SLACK, _LARGEST, _THRESHOLD = 0.75, 5.0, 8.0
# Sums from which an arm keeps its plays until the doubt is resolved: after a probe, and otherwise.
_AFTER_PROBE, _DOUBT = 1.0, 3.5
_SIGNAL = 3.0  # of a probe, if the arm has grown
_ROUGHNESS = 1e-3  # of a forecast: no model is finer than this
_TOLD, _MEMORY = 4.0, 200.0  # differences that the told σ counts as, and that the estimate rests on
_GROWTH = 0.2  # of an arm's surplus: what one change adds to it in the mean, if it adds anything

ARM = np.dtype(
    [
        ("above", "f8"),
        ("below", "f8"),
        ("variance", "f8"),  # of the noise, for one play if it is per play
        ("differences", "f8"),
        ("plays", "i8"),  # of the last reward that was measured
        ("reward", "f8"),
        ("kept", "i8"),  # the plays that it keeps while in doubt, else 0
        ("probed", "i8"),  # the round of the last probe
        ("probe", "i8"),  # its plays
    ]
)
WORLD = np.dtype(
    [("rounds", "i8"), ("changes", "i8"), ("changed", "i8"), ("surplus", "f8"), ("rate", "f8")]
)


class Watch(NamedTuple):
    """`world` has the round of the last change, and what an arm and a play were last worth."""

    arms: Records
    world: Records
    per_play: bool


def new_watch(problem: Problem) -> Watch:
    arms = np.zeros(problem.arms, ARM)
    arms["variance"], arms["differences"] = problem.sigma**2, _TOLD
    return Watch(arms, np.zeros(1, WORLD), problem.reward == "per-play")


@jit(fast=True, inline=False)
def noise(watch: Watch, k: int, plays: int) -> float:
    """The variance of one reward."""
    variance: float = watch.arms[k].variance
    return variance * float(plays) ** 2 if watch.per_play else variance


@jit(fast=True, inline=False)
def _measure_noise(watch: Watch, k: int, plays: int, reward: float, floor: float) -> None:
    """From two rewards in a row at equal plays, which a change can spoil only once."""
    arm = watch.arms[k]
    if plays == arm.plays:
        unit = float(plays) ** 2 if watch.per_play else 1.0
        most = _LARGEST**2 * max(arm.variance, floor / unit)
        arm.differences = min(arm.differences + 1, _MEMORY)
        seen = min((reward - arm.reward) ** 2 / 2 / unit, most)
        arm.variance += (seen - arm.variance) / arm.differences
    arm.plays, arm.reward = plays, reward


@jit(fast=True, inline=False)
def acquit(watch: Watch, k: int) -> None:
    """Drop all doubt about an arm, whose past has been forgotten."""
    arm = watch.arms[k]
    arm.above = arm.below = 0.0
    arm.kept, arm.probed = 0, watch.world[0].rounds


@jit(fast=True, inline=False)
def detect_change(
    watch: Watch, k: int, plays: int, reward: float, mean: float, variance: float
) -> int:
    """What to do with a reward, given the forecast of its mean and the variance of that."""
    arm, world = watch.arms[k], watch.world[0]
    floor = (_ROUGHNESS * mean) ** 2
    surprise = (reward - mean) / math.sqrt(max(noise(watch, k, plays) + variance, floor, 1e-300))
    _measure_noise(watch, k, plays, reward, floor)
    counted = min(max(surprise, -_LARGEST), _LARGEST)
    arm.above = max(arm.above + counted - _SLACK, 0.0)
    arm.below = max(arm.below - counted - _SLACK, 0.0)
    if max(arm.above, arm.below) >= _THRESHOLD:
        acquit(watch, k)
        world.changes, world.changed = world.changes + 1, world.rounds
        return RESTART
    was_probe = arm.kept > 0 or (arm.probed == world.rounds and plays == arm.probe)
    in_doubt = max(arm.above, arm.below) > _DOUBT or (was_probe and arm.above > _AFTER_PROBE)
    arm.kept = plays if in_doubt else 0
    return LEARN if counted == surprise else IGNORE


@jit(fast=True, inline=False)
def lifetime(watch: Watch) -> float:
    """The rounds that one arm is expected to stay as it is, going by the changes seen so far."""
    world = watch.world[0]
    rounds: float = len(watch.arms) * (world.rounds + 1) / (world.changes + 1)
    return rounds


@jit(fast=True, inline=False)
def note_worth(watch: Watch, value: float, plays: Ints) -> None:
    """Take in the expected value of an action. It says what an arm that is out of use may offer."""
    world = watch.world[0]
    if value > 0:
        world.surplus, world.rate = value / len(plays), value / plays.sum()


@jit(fast=True, inline=False)
def probe_step(watch: Watch, k: int, held: int, mean: float) -> int:
    """The plays beyond `held`, where it earns `mean`, that would show if the arm had grown."""
    rate = mean / held if held else watch.world[0].rate
    if not rate > 0:
        return 1
    deviation = max(math.sqrt(noise(watch, k, max(held, 1))), _ROUGHNESS * mean)
    return max(1, math.ceil(min(_SIGNAL * deviation / rate, 1 + held / 2)))


@jit(fast=True, inline=False)
def is_due(watch: Watch, k: int, loss: float, surplus: float) -> bool:
    """Whether to make a probe that loses `loss`, of an arm that earns `surplus` over its price.

    Probes every p rounds lose loss/p a round, and leave a growth unseen for p/2 rounds. The sum is
    least at p = sqrt(2·loss·lifetime/growth). An arm out of use may come back as good as the rest.
    """
    world, arm = watch.world[0], watch.arms[k]
    growth = _GROWTH * surplus if surplus > 0 else max(world.surplus, math.sqrt(arm.variance))
    growth = growth or loss  # nothing has ever been earned, and there is no noise
    waited = world.rounds - arm.probed
    return bool(waited > 1 and waited**2 * growth >= 2 * loss * lifetime(watch))


@jit(fast=True, inline=False)
def start_probe(watch: Watch, k: int, plays: int) -> None:
    watch.arms[k].probed, watch.arms[k].probe = watch.world[0].rounds, plays
