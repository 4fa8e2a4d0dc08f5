from random import Random

from hypothesis import given
from hypothesis import strategies as st

from capbench.execution.backlog import Backlog
from capbench.execution.ray.driver import Outbox
from capbench.execution.tasks import Batch, Needs, Outcome, Task


def work(seeds, **changes):
    usual = {"label": "", "horizon": 1, "entry": b"", "needs": Needs(), "version": "v"}
    return Task(seeds=range(seeds), **usual | changes)


@given(st.lists(st.integers(1, 300), min_size=1, max_size=3), st.integers())
def test_every_seed_is_stored_exactly_once_whatever_happens(sizes, seed):
    random = Random(seed)
    backlog = Backlog([work(size) for size in sizes])
    flying, stored = [], []
    while backlog.waiting() or flying:
        while backlog.waiting() and len(flying) < 4:
            flying.append(backlog.take(Needs(), slots=2))
        task = flying.pop(random.randrange(len(flying)))
        if random.random() < 0.3:
            batches = backlog.lose(task, "lost", memory=random.random() < 0.5)
        else:
            status, seconds = random.choice(["ok", "failed"]), random.choice([0.001, 5])
            played = task.seeds[: random.randint(1, len(task.seeds))]
            batches = backlog.finish(
                task, [Outcome(seed, status, {"seconds": seconds}) for seed in played]
            )
        stored += [(batch.task, outcome.seed) for batch in batches for outcome in batch.outcomes]
    assert sorted(stored) == [
        (index, seed) for index, size in enumerate(sizes) for seed in range(size)
    ]


def played_until_done(backlog, status, seconds):
    sizes = []
    while backlog.waiting():
        task = backlog.take(Needs(), slots=1)
        list(
            backlog.finish(
                task, [Outcome(seed, status, {"seconds": seconds}) for seed in task.seeds]
            )
        )
        sizes.append(len(task.seeds))
    return sizes


def test_batches_take_about_a_second():
    assert set(played_until_done(Backlog([work(9)]), "ok", 3)) == {1}
    assert played_until_done(Backlog([work(1000)]), "ok", 0.00999)[:3] == [1, 100, 100]


def test_only_an_entry_without_any_success_is_given_up():
    assert sum(played_until_done(Backlog([work(1000)]), "timeout", 60)) == 5
    assert sum(played_until_done(Backlog([work(40)]), "failed", 0.001)) == 40
    assert sum(played_until_done(Backlog([work(40, has_succeeded=True)]), "timeout", 60)) == 40


def test_batches_that_wait_for_the_writer_are_joined_by_task_and_none_is_lost():
    outbox = Outbox()
    for seed, task in enumerate([0, 1, 0, 0, 1]):
        outbox.put("event", Batch(task, [seed], [Outcome(seed, "ok")], printed=str(seed)))
    outbox.put("done")
    (_, first), (_, second), last = (outbox.get() for _ in range(3))
    assert [outcome.seed for outcome in first.outcomes] == [0, 2, 3] and first.printed == "023"
    assert (second.task, second.seeds, last) == (1, [1, 4], ("done", None))
