"""The watch notices that an arm has changed, and says when to probe for a change that is silent.

A *surprise* is a reward less its forecast, in standard deviations. Each arm's surprises are summed
upwards and downwards (Page's CUSUM), and a sum that passes a threshold means a change. No single
surprise can pass it, so an outlier only puts the arm *in doubt*: it then keeps its plays, until
further rewards resolve the doubt.

A capacity that grows is silent at the old plays. So now and then an arm is *probed* with more.
"""

import math
from enum import Enum
from typing import NamedTuple

import numpy as np

from capbench import Problem, jit
from capbench_policies.arrays import Ints, Record, RecordArray, new_records

# These are in standard deviations. With Gaussian noise, they give an arm about one false alarm in
# 400,000 rounds.
_SLACK = 0.75  # Each sum loses this much in a round.
_LARGEST_SURPRISE = 5.0  # A larger surprise is an outlier, and counts only as this.
_CHANGE_THRESHOLD = 8.0
_DOUBT_THRESHOLD = 3.5
_DOUBT_THRESHOLD_AFTER_PROBE = 1.0
_PROBE_SIGNAL = 3.0  # A probe should surprise by this much if the arm has grown.

_FORECAST_ROUGHNESS = 1e-3  # No forecast is trusted to less than this share of itself.
_TOLD_WEIGHT = 4.0  # The σ that the policy is told counts as this many measurements of the noise.
_NOISE_MEMORY = 200.0  # The estimate of the noise rests on about this many.
_MEAN_GROWTH = 0.2  # A change that adds to an arm's surplus adds this share of it, on average.


class Verdict(Enum):
    """This is what the learner should do with a reward."""

    LEARN = 0
    IGNORE = 1  # The reward is an outlier.
    RESTART = 2  # The arm has changed, so forget its past and then learn from the reward.


class Forecast(NamedTuple):
    """This is the mean reward that the learner expects, and the variance of that estimate."""

    mean: float
    variance: float


class WatchedArm(Record):
    """This is what the watch keeps of one arm."""

    upward_sum: float
    downward_sum: float
    noise_variance: float  # For per-play noise, it is that of one play.
    noise_measurements: float
    last_plays: int  # The plays of the last reward that was checked.
    last_reward: float
    plays_in_doubt: int  # The plays that the arm keeps while it is in doubt, else 0.
    last_probe_round: int
    last_probe_plays: int


class WatchedWorld(Record):
    """This is what the watch keeps of all arms together."""

    rounds_played: int
    changes: int
    last_change_round: int
    value_per_arm: float  # These two are of the last action that was expected to earn anything.
    value_per_play: float


class Watch(NamedTuple):
    """This is all that the watch keeps between rounds."""

    arms: RecordArray[WatchedArm]
    world: RecordArray[WatchedWorld]  # It has one element.
    is_per_play: bool


def new_watch(problem: Problem) -> Watch:
    """Return the watch before the first round."""
    arms = new_records(
        WatchedArm, problem.arms, noise_variance=problem.sigma**2, noise_measurements=_TOLD_WEIGHT
    )
    return Watch(arms, new_records(WatchedWorld, 1), is_per_play=problem.reward == "per-play")


def changes_seen(watch: Watch) -> int:
    """Return the number of changes so far. This is for plain Python, and not for kernels."""
    return int(np.asarray(watch.world)["changes"][0])


@jit(fast=True, inline=False)
def noise_variance(watch: Watch, arm: int, plays: int) -> float:
    """Return the variance of one reward of an arm."""
    variance = watch.arms[arm].noise_variance
    return variance * float(plays) ** 2 if watch.is_per_play else variance


@jit(fast=True, inline=False)
def check_reward(watch: Watch, arm: int, plays: int, reward: float, forecast: Forecast) -> Verdict:
    """Add a reward's surprise to the arm's sums, and return what to do with the reward."""
    watched = watch.arms[arm]
    world = watch.world[0]
    least_variance = (_FORECAST_ROUGHNESS * forecast.mean) ** 2
    variance = max(noise_variance(watch, arm, plays) + forecast.variance, least_variance, 1e-300)
    surprise = (reward - forecast.mean) / math.sqrt(variance)
    _measure_noise(watch, arm, plays, reward, least_variance)

    clipped_surprise = min(max(surprise, -_LARGEST_SURPRISE), _LARGEST_SURPRISE)
    watched.upward_sum = max(watched.upward_sum + clipped_surprise - _SLACK, 0.0)
    watched.downward_sum = max(watched.downward_sum - clipped_surprise - _SLACK, 0.0)
    larger_sum = max(watched.upward_sum, watched.downward_sum)
    if larger_sum >= _CHANGE_THRESHOLD:
        start_afresh(watch, arm)
        world.changes += 1
        world.last_change_round = world.rounds_played
        return Verdict.RESTART

    is_probe = watched.last_probe_round == world.rounds_played and plays == watched.last_probe_plays
    is_under_test = is_probe or watched.plays_in_doubt > 0
    may_have_grown = is_under_test and watched.upward_sum > _DOUBT_THRESHOLD_AFTER_PROBE
    watched.plays_in_doubt = plays if larger_sum > _DOUBT_THRESHOLD or may_have_grown else 0
    return Verdict.LEARN if clipped_surprise == surprise else Verdict.IGNORE


@jit(fast=True, inline=False)
def _measure_noise(
    watch: Watch, arm: int, plays: int, reward: float, least_variance: float
) -> None:
    """Measure the noise from two rewards in a row at equal plays. A change spoils only one pair."""
    watched = watch.arms[arm]
    if plays == watched.last_plays:
        unit = float(plays) ** 2 if watch.is_per_play else 1.0
        largest = _LARGEST_SURPRISE**2 * max(watched.noise_variance, least_variance / unit)
        measured = min((reward - watched.last_reward) ** 2 / 2 / unit, largest)
        watched.noise_measurements = min(watched.noise_measurements + 1, _NOISE_MEMORY)
        watched.noise_variance += (measured - watched.noise_variance) / watched.noise_measurements
    watched.last_plays = plays
    watched.last_reward = reward


@jit(fast=True, inline=False)
def start_afresh(watch: Watch, arm: int) -> None:
    """Drop the sums and any doubt of an arm whose past the learner forgets."""
    watched = watch.arms[arm]
    watched.upward_sum = 0.0
    watched.downward_sum = 0.0
    watched.plays_in_doubt = 0
    watched.last_probe_round = watch.world[0].rounds_played


@jit(fast=True, inline=False)
def expected_lifetime(watch: Watch) -> float:
    """Return for how many rounds one arm should stay as it is, going by the changes so far."""
    world = watch.world[0]
    return len(watch.arms) * (world.rounds_played + 1) / (world.changes + 1)


@jit(fast=True, inline=False)
def note_value(watch: Watch, value: float, action: Ints) -> None:
    """Keep the expected value of an action, as a guess at what an arm out of use may offer."""
    world = watch.world[0]
    if value > 0:
        world.value_per_arm = value / len(action)
        world.value_per_play = value / action.sum()


@jit(fast=True, inline=False)
def probe_step(watch: Watch, arm: int, held: int, mean: float) -> int:
    """Return how many plays beyond `held`, where it earns `mean`, would show that an arm grew."""
    reward_per_play = mean / held if held else watch.world[0].value_per_play
    if not reward_per_play > 0:
        return 1
    noise = math.sqrt(noise_variance(watch, arm, max(held, 1)))
    deviation = max(noise, _FORECAST_ROUGHNESS * mean)
    step = min(_PROBE_SIGNAL * deviation / reward_per_play, 1 + held / 2)
    return max(1, math.ceil(step))


@jit(fast=True)
def surplus_of(mean: float, held: int, price: float, cost: float) -> float:
    """Return what `held` plays that earn `mean` are worth above their price.

    It is 0 only if they do not earn their cost, which marks the arm as out of use.
    """
    return max(mean - price * held, 1e-9 * abs(mean)) if mean > cost * held else 0.0


@jit(fast=True, inline=False)
def is_probe_due(watch: Watch, arm: int, loss: float, surplus: float) -> bool:
    """Return whether it is time for a probe that loses `loss`, of an arm with this `surplus`.

    Probes every p rounds lose loss/p a round, and leave a growth unseen for p/2 rounds. The sum is
    least at p = sqrt(2·loss·lifetime/growth).
    """
    watched = watch.arms[arm]
    world = watch.world[0]
    if surplus > 0:
        growth = _MEAN_GROWTH * surplus
    else:  # An arm that is out of use may come back as good as the others.
        growth = max(world.value_per_arm, math.sqrt(watched.noise_variance))
    if growth == 0:  # Nothing has ever been earned, and there is no noise.
        growth = loss
    waited = world.rounds_played - watched.last_probe_round
    return waited > 1 and waited**2 * growth >= 2 * loss * expected_lifetime(watch)


@jit(fast=True, inline=False)
def note_probe(watch: Watch, arm: int, plays: int) -> None:
    """Note that the next round probes an arm with these plays."""
    watch.arms[arm].last_probe_round = watch.world[0].rounds_played
    watch.arms[arm].last_probe_plays = plays
