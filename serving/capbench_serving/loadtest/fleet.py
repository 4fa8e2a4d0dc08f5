"""The measured servers as parameters of the environment `queues`."""

import math
import re
from collections.abc import Sequence
from statistics import median
from typing import Any, NamedTuple

from capbench import InputError
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.fitting import Arm, reward_at, rounded
from capbench_serving.loadtest.measurements import LoadTest
from capbench_serving.queues.parameters import CONNECTIONS
from capbench_serving.tables.cells import SECONDS

_Z99 = 2.326  # the 99th percentile of the standard normal
_LEAST_OVER_MEAN, _MOST_OVER_MEAN = 0.3, 12  # of a plausible latency
_USUAL_SPREAD = 0.2
_TARGETS_A_ROUND = 4


class Fleet(NamedTuple):
    """All parameters but the load, and sentences that tell the user how they were chosen."""

    params: dict[str, Any]
    assumptions: list[str]


def fleet_of(arms: Sequence[Arm], test: LoadTest, choices: Choices) -> Fleet:
    target = _target(test, choices)
    tokens = choices.request_size or test.request_size
    if tokens is None and re.search("(?i)tok", test.reward_name):
        raise InputError("give --request-size: the tokens of an answer, which the table lacks")
    size = tokens or 1
    ratio = _latency_over_mean(arms, test, size)
    are_units_known = test.is_from_a_tool or choices.request_size
    if not (ratio is None or are_units_known or _LEAST_OVER_MEAN <= ratio <= _MOST_OVER_MEAN):
        raise InputError(
            f"{test.latency_name} is {ratio:.3g} times the load over {test.reward_name}, so those "
            "are not requests in flight and requests a second. For tokens give --request-size"
        )
    spread, origin = _spread(ratio, test.latency_name)
    working = [arm for arm in arms if arm.most and max(arm.curve.values()) > 0]
    if not working:
        raise InputError("no arm has a load without errors")
    params = {
        "servers": {arm.name: _server(arm, size) for arm in working},
        "sizes": {"lognormal": spread},
        "interval": rounded(_TARGETS_A_ROUND * target, 1),
        "latency_target": target,
    }
    unit = f"{test.reward_name!r} counts requests a second."
    assumptions = [
        f"The target is {target:g} s for a whole answer, waiting included.",
        f"An answer has {tokens:.4g} tokens." if tokens else unit,
        f"Requests differ in size, with a log-normal σ of {spread:g} ({origin}).",
    ]
    return Fleet(params, assumptions)


def _is_of_part_of_an_answer(latency_name: str) -> bool:
    return bool(re.search(r"(?i)ttft|tpot|(?<![a-z])itl|token", latency_name))


def _target(test: LoadTest, choices: Choices) -> float:
    """In seconds."""
    if choices.latency_target is None:
        raise InputError(
            "--rate and --users need --latency-target, the time that an answer may take"
        )
    if choices.latency_column and _is_of_part_of_an_answer(choices.latency_column):
        raise InputError("with --rate or --users, the latency target is for a whole answer")
    if not test.time_unit:
        raise InputError("give --time-unit, that of --latency-target and of any latency column")
    return choices.latency_target * SECONDS[test.time_unit]


def _latency_over_mean(arms: Sequence[Arm], test: LoadTest, size: float) -> float | None:
    """The measured latency over the mean that Little's law gives, at the arms' lowest loads."""
    if not test.time_unit or _is_of_part_of_an_answer(test.latency_name):
        return None
    ratios = []
    for arm in arms:
        if arm.latency and arm.means[load := min(arm.latency)]:
            mean = load * size / arm.means[load]
            ratios.append(arm.latency[load] * SECONDS[test.time_unit] / mean)
    return median(ratios) if ratios else None


def _spread(ratio: float | None, latency_name: str) -> tuple[float, str]:
    """The σ of log-normal sizes whose p99 is `ratio` times their mean, and where it is from."""
    if ratio is None or "99" not in latency_name or not 1 <= ratio <= _MOST_OVER_MEAN:
        return _USUAL_SPREAD, "assumed"
    return rounded(_Z99 - math.sqrt(_Z99**2 - 2 * math.log(ratio)), 2), f"from {latency_name}"


def _server(arm: Arm, size: float) -> dict[str, Any]:
    loads = sorted({min(load, CONNECTIONS) for load in arm.curve})
    curve = {load: rounded(max(reward_at(arm.curve, load), 1e-6) / size, 5) for load in loads}
    if not (arm.failing and arm.failing > arm.most):
        return {"curve": curve}
    # It refuses as late as the test allows, so that we claim no gain that may not be there.
    slots = min(max(math.ceil(arm.failing) - 1, arm.most), CONNECTIONS)
    return {"curve": curve, "slots": slots, "backlog": 0}
