"""The queue of the messages that Ray's driver has for the run."""

import threading

from capbench.execution.ray.driver_messages import DriverMessage
from capbench.execution.tasks import Batch

_MOST_WAITING_TRIALS = 20_000  # With this many unwritten, no more trials are started.


class Outbox:
    """A queue between two threads, in which the waiting batches of one task become one batch.

    Most of the cost of a write is the same for any size. So a writer that falls behind catches up.
    """

    def __init__(self) -> None:
        # The oldest comes first. A batch's key is its task, and any other key is unique.
        self._messages: dict[object, DriverMessage] = {}
        self._waiting_trials = 0
        self._changed = threading.Condition()

    def put(self, message: DriverMessage) -> None:
        """Add a message, as soon as there is room."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting_trials < _MOST_WAITING_TRIALS)
            if isinstance(message, Batch):
                self._add_batch(message)
            else:
                self._messages[object()] = message
            self._changed.notify_all()

    def _add_batch(self, batch: Batch) -> None:
        self._waiting_trials += len(batch.outcomes)
        outcomes = batch.outcomes
        printed = batch.printed
        earlier_batch = self._messages.get(batch.task)
        if isinstance(earlier_batch, Batch):
            outcomes = [*earlier_batch.outcomes, *outcomes]
            printed = earlier_batch.printed + printed
        seeds = [outcome.seed for outcome in outcomes]
        self._messages[batch.task] = Batch(batch.task, seeds, outcomes, printed)

    def get(self) -> DriverMessage:
        """Remove and return the oldest message, as soon as there is one."""
        with self._changed:
            self._changed.wait_for(lambda: self._messages)
            oldest_key = next(iter(self._messages))
            message = self._messages.pop(oldest_key)
            if isinstance(message, Batch):
                self._waiting_trials -= len(message.outcomes)
            self._changed.notify_all()
            return message
