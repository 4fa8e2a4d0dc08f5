"""The file in which a sandbox leaves its outcomes."""

import io

from capbench.execution.ray.outcome_file import append_outcome, read_outcomes
from capbench.execution.tasks import MetricValue, Outcome, TrialStatus


def test_a_kill_at_any_byte_costs_only_the_outcome_that_was_being_written():
    first = Outcome(3, TrialStatus.OK, {"regret": 1.5}, metrics={"v": MetricValue(2.0)})
    second = Outcome(4, TrialStatus.FAILED, error="seed 4: no", exhausted=True)
    file = io.BytesIO()
    append_outcome(file, first)
    first_length = file.tell()
    append_outcome(file, second)
    content = file.getvalue()

    assert read_outcomes(content) == [first, second]
    assert read_outcomes(content)[1].status is TrialStatus.FAILED
    for length in range(first_length, len(content)):
        assert read_outcomes(content[:length]) == [first]
