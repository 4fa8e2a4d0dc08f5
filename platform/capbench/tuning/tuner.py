"""A tuning from start to end, on one back end that stays open."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace

from capbench.execution.backend import Backend
from capbench.execution.work import Batch
from capbench.parsing.calls import call_form
from capbench.parsing.notation import counted
from capbench.plugins.parameters import plain
from capbench.runs import runner
from capbench.runs.checks import verify
from capbench.runs.options import open_backend
from capbench.runs.order import Order
from capbench.runs.plan import plan_of
from capbench.runs.progress import Reporter
from capbench.runs.publishing import plots_folder
from capbench.runs.watching import Watch
from capbench.tuning.contest import Attempt, Contest
from capbench.tuning.proposals import GENERATION
from capbench.tuning.terms import Terms, Winners, trials_of, with_winners
from capbench_tracking.formats.cells import number
from capbench_tracking.formats.sheets import Sheet
from capbench_tracking.plots.figures import rendered
from capbench_tracking.plots.names import file_name
from capbench_tracking.plots.tuning import regret_by_parameter
from capbench_tracking.records import differences, spelled_seeds
from capbench_tracking.store.sharing import check_shared, writing_to
from capbench_tracking.store.store import Store


def _to_play(attempts: Sequence[Attempt], backend: Backend, reporter: Reporter) -> list[Attempt]:
    """Those that are not stored, or whose plugins no longer give what is stored."""
    checks = {attempt: attempt.contest.checks(attempt) for attempt in attempts}
    verify([check for own in checks.values() for check in own], backend, reporter)
    for attempt, own in checks.items():
        if any(differences(check.stored, check.found) for check in own):
            attempt.stored = None
            reporter.warn(
                f"{attempt.contest.label} or its environment has changed, though its source has "
                "not. The stored candidates that differ are played again."
            )
    return [attempt for attempt in attempts if not attempt.contest.reuse(attempt)]


def _play(attempts: Sequence[Attempt], backend: Backend, reporter: Reporter) -> None:
    """Play some candidates side by side, and store each as soon as it is whole."""
    works, names, homes, left = [], [], [], dict.fromkeys(attempts, 0)
    for attempt in attempts:
        names += [(attempt.contest.label, s.horizon) for s in attempt.contest.settings]
        for work in attempt.contest.works(attempt):
            attempt.outcomes.append([])
            works.append(work)
            homes.append((attempt, attempt.outcomes[-1]))
            left[attempt] += len(work.seeds)
    if not works:
        return
    with closing(backend.run(works, Watch(names, reporter))) as events:
        for event in events:
            if not isinstance(event, Batch):
                reporter.warn(event)
                continue
            attempt, outcomes = homes[event.work]
            outcomes += event.outcomes
            reporter.printed(event.printed)
            left[attempt] -= len(event.outcomes)
            if not left[attempt]:
                if error := attempt.contest.finish(attempt).error:
                    where = call_form("the candidate ", plain(attempt.params)).strip()
                    reporter.failure(attempt.contest.label, where, error)
                reporter.advance(1)


def _search(order: Order, terms: Terms, backend: Backend, reporter: Reporter) -> Winners:
    (plan,) = order.plans
    scenario, owner, resume = plan.scenario, plan.request.owner, not order.options.force
    experiment = Store(order.location, reporter.warn, create=True).experiment(scenario.name)
    check_shared(experiment)
    with writing_to(experiment):
        contests = [
            Contest(contender, scenario.settings, terms, experiment, owner, resume)
            for contender in scenario.contenders
            if contender.label in terms.ranges
        ]
    who, each = counted(len(contests), "policy", "policies"), counted(terms.budget, "candidate")
    reporter.say(f"Tuning {who} on {backend.description}, with {each} for each.")
    reporter.begin("candidates", len(contests) * terms.budget)
    # The defaults go first and alone, since they set the time limit and the settings that count.
    rest = (min(GENERATION, terms.budget - done) for done in range(1, terms.budget, GENERATION))
    for count in (1, *rest):
        attempts = [attempt for contest in contests for attempt in contest.propose(count)]
        attempts = _to_play(attempts, backend, reporter)
        reporter.advance(count * len(contests) - len(attempts))
        _play(attempts, backend, reporter)
        for contest in contests:
            contest.learn()
    reporter.end()
    for contest in contests:
        contest.publish_scores()
        written = terms.written(contest.label)
        figure = regret_by_parameter(
            contest.label, written["over"], contest.candidates, contest.scores
        )
        png, name = rendered(figure, "png"), f"tuning-{file_name(contest.label)}.png"
        contest.search.run.put({name: png})
        contest.search.run.log(tags={**written, "winner": plain(contest.winner()["params"])})
        with suppress(OSError):  # it is in MLflow, and the run that follows will warn
            (plots_folder(scenario.name, order.location) / name).write_bytes(png)
    return {contest.label: contest.winner() for contest in contests}


def tune(
    order: Order,
    terms: Terms,
    announce: Callable[[Winners], object],
    show: runner.Show | None = None,
) -> runner.Finished:
    """Search, hand the winners to `announce`, and run the scenario with them."""
    (plan,), reporter = order.plans, Reporter()
    if order.options.dry_run:
        for label in terms.ranges:
            print(f"{label}: {terms.budget:,} candidates over {', '.join(terms.ranges[label])}")
        print(f"Up to {trials_of(terms, plan.scenario):,} trials would tune them.")
        return runner.Finished([], [], False)
    with closing(open_backend(order.options, order.archive)) as backend:
        try:
            winners = _search(order, terms, backend, reporter)
        finally:
            reporter.end()
        announce(winners)
        scenario, request = with_winners(plan.scenario, terms, winners), plan.request
        plans = [plan_of(scenario, request.owner, request.provenance)]
        finished = runner.carry_out(replace(order, plans=plans), backend, show)
    if untuned := [label for label, found in winners.items() if found["regret"] == math.inf]:
        names = ", ".join(untuned)
        reporter.say(f"Not tuned, since every candidate failed or was skipped: {names}.", "red")
    return replace(finished, failed=finished.failed or bool(untuned))


def winners_sheet(terms: Terms, winners: Winners) -> Sheet:
    """What the search found, beside the defaults."""
    rows = [
        {
            "policy": label,
            "winner": call_form("", plain(found["params"]))[1:-1]
            or ("none" if found["regret"] == math.inf else "the defaults"),
            "regret": number(found["regret"]),
            "untuned": number(found["defaults"]["regret"]),
            "wrong": number(found["wrong_capacities"]),
            "wrong untuned": number(found["defaults"]["wrong_capacities"]),
        }
        for label, found in winners.items()
    ]
    notes = [
        f"{label}: {found['lost']:,} of its candidates failed or were skipped."
        for label, found in winners.items()
        if found["lost"]
    ]
    notes += [
        f"{label}: all {found['tried']:,} of its candidates were tried."
        for label, found in winners.items()
        if found["tried"] < terms.budget
    ]
    notes.append("These seeds chose the winners, so report the leaderboard's figures, not these.")
    seeds = spelled_seeds(terms.seeds)[:60]
    title = f"The best of up to {terms.budget:,} candidates, on the seeds {seeds}"
    parts = ["policy", "winner"], ["policy", "regret", "untuned", "wrong", "wrong untuned"]
    return Sheet(title, list(rows[0]), rows, notes, ["policy", "winner"], parts)
