"""The queue between Ray's driver and the run."""

from capbench.execution.ray.driver_messages import Stage
from capbench.execution.ray.outbox import Outbox
from capbench.execution.tasks import Batch, Outcome, TrialStatus


def test_batches_that_wait_for_the_writer_are_joined_by_task_and_none_is_lost():
    outbox = Outbox()
    for seed, task in enumerate([0, 1, 0, 0, 1]):
        outbox.put(Batch(task, [seed], [Outcome(seed, TrialStatus.OK)], printed=str(seed)))
    outbox.put(Stage.DONE)

    first = outbox.get()
    assert [outcome.seed for outcome in first.outcomes] == [0, 2, 3]
    assert first.printed == "023"
    second = outbox.get()
    assert second.task == 1
    assert second.seeds == [1, 4]
    assert outbox.get() is Stage.DONE
