"""A tuning from start to end, on one back end that stays open."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress

from capbench.execution.tasks import Backend
from capbench.parsing.calls import call_form
from capbench.parsing.notation import counted
from capbench.plugins.plain import plain
from capbench.runs import runner
from capbench.runs.inputs import CurrentInputs
from capbench.runs.options import Options, open_backend
from capbench.runs.plan import Plan, plan_of
from capbench.runs.progress import Reporter
from capbench.runs.publishing import plots_folder
from capbench.runs.watching import batches
from capbench.tuning.proposals import GENERATION
from capbench.tuning.search import Attempt, Search
from capbench.tuning.search_options import SearchOptions, Winners, trials_of, with_winners
from capbench_tracking.formats.numbers import number
from capbench_tracking.formats.sheets import Sheet
from capbench_tracking.plots.names import file_name
from capbench_tracking.plots.rendering import rendered
from capbench_tracking.plots.tuning import Heights, candidates_by_parameter
from capbench_tracking.records import spelled_seeds
from capbench_tracking.store.sharing import check_shared, writing_to
from capbench_tracking.store.store import Store


def _to_play(attempts: Sequence[Attempt], inputs: CurrentInputs) -> list[Attempt]:
    """Return the candidates that are not stored, or whose inputs have changed since."""
    inputs.look_at(wanted for attempt in attempts for wanted in attempt.search.to_look_at(attempt))
    return [attempt for attempt in attempts if not attempt.search.reuse(attempt, inputs)]


def _play(
    attempts: Sequence[Attempt], inputs: CurrentInputs, backend: Backend, reporter: Reporter
) -> None:
    """Play some candidates side by side, and store each as soon as it is whole."""
    tasks, homes, left = [], [], dict.fromkeys(attempts, 0)
    for attempt in attempts:
        for task in attempt.search.tasks(attempt):
            attempt.outcomes.append([])
            tasks.append(task)
            homes.append((attempt, attempt.outcomes[-1]))
            left[attempt] += len(task.seeds)
    for batch in batches(backend, tasks, reporter):
        attempt, outcomes = homes[batch.task]
        outcomes += batch.outcomes
        reporter.printed(batch.printed)
        left[attempt] -= len(batch.outcomes)
        if not left[attempt]:
            if error := attempt.search.finish(attempt, inputs).error:
                where = call_form("the candidate ", plain(attempt.params)).strip()
                reporter.failure(attempt.search.label, where, error)
            reporter.advance(1)


def _heights(search: Search) -> Heights:
    """Return what the figure of a search shows: the means on one setting, or else the scores."""
    scores = search.scores
    winner = scores.index(min(scores))
    caption = search.ranked_by.caption
    if len(search.settings) == 1:
        return Heights(f"mean {caption}", search.means, winner)
    finite = [score if math.isfinite(score) else None for score in scores]
    return Heights("score (lower is better)", finite, winner)


def _search(
    plan: Plan, run: Options, options: SearchOptions, backend: Backend, reporter: Reporter
) -> Winners:
    scenario, resume = plan.scenario, not run.force
    experiment = Store(run.location, reporter.warn, create=True).experiment(scenario.name)
    check_shared(experiment)
    with writing_to(experiment):
        searches = [
            Search(plan, policy, label, options, experiment, resume)
            for policy in scenario.policies
            if policy.label in options.ranges
            for label in options.groups(scenario, policy)
        ]
    who = counted(len(options.ranges), "policy", "policies")
    each = counted(options.budget, "candidate")
    reporter.say(f"Tuning {who} on {backend.description}, with {each} for each.")
    reporter.begin("candidates", len(searches) * options.budget)
    inputs = CurrentInputs(backend, reporter)
    # The defaults go first and alone, since they set the time limit and the settings that count.
    rest = (min(GENERATION, options.budget - done) for done in range(1, options.budget, GENERATION))
    for count in (1, *rest):
        attempts = [attempt for search in searches for attempt in search.propose(count)]
        attempts = _to_play(attempts, inputs)
        reporter.advance(count * len(searches) - len(attempts))
        _play(attempts, inputs, backend, reporter)
        for search in searches:
            search.learn()
    reporter.end()
    for search in searches:
        search.publish_scores()
        written = options.written(search.policy.label)
        figure = candidates_by_parameter(
            search.label, written["over"], search.candidates, _heights(search)
        )
        png, name = rendered(figure, "png"), f"tuning-{file_name(search.label)}.png"
        search.stored.run.put({name: png})
        search.stored.run.log(tags={**written, "winner": plain(search.winner()["params"])})
        with suppress(OSError):  # it is in MLflow, and the run that follows will warn
            (plots_folder(scenario.name, run.location) / name).write_bytes(png)
    return {search.label: search.winner() for search in searches}


def tune(
    plan: Plan,
    run: Options,
    options: SearchOptions,
    announce: Callable[[Winners], object],
    show: runner.Show | None = None,
) -> runner.Finished:
    """Search, hand the winners to `announce`, and run the scenario with them."""
    reporter = Reporter()
    if run.dry_run:
        for label in options.ranges:
            print(f"{label}: {options.budget:,} candidates over {', '.join(options.ranges[label])}")
        print(f"Up to {trials_of(options, plan.scenario):,} trials would tune them.")
        return runner.Finished([], [], False)
    with closing(open_backend(run, [plan.scenario])) as backend:
        try:
            winners = _search(plan, run, options, backend, reporter)
        finally:
            reporter.end()
        announce(winners)
        scenario, request = with_winners(plan.scenario, options, winners), plan.request
        plans = [plan_of(scenario, request.owner, request.provenance)]
        finished = runner.execute(plans, run, backend, show)
    if untuned := [label for label, found in winners.items() if found["mean"] is None]:
        names = ", ".join(untuned)
        reporter.say(f"Not tuned, since every candidate failed or was skipped: {names}.", "red")
    return finished._replace(failed=finished.failed or bool(untuned))


def winners_sheet(options: SearchOptions, winners: Winners) -> Sheet:
    """Return a table of what the search found, beside the defaults."""
    rows = []
    mean_columns = []  # searches on different environments may differ in their measure
    for label, winner in winners.items():
        mean_column = f"mean {winner['metric']}"
        mean_columns.append(mean_column)
        without_params = "none" if winner["mean"] is None else "the defaults"
        rows.append(
            {
                "policy": label,
                "winner": call_form("", plain(winner["params"]))[1:-1] or without_params,
                mean_column: number(winner["mean"]),
                "untuned": number(winner["defaults"]["mean"]),
                "score": number(winner["score"]),
                "wrong": number(winner["wrong_capacities"]),
                "wrong untuned": number(winner["defaults"]["wrong_capacities"]),
            }
        )
    figures = [*dict.fromkeys(mean_columns), "untuned"]
    if _spans_settings(winners):
        figures.append("score")
    if any(winner["wrong_capacities"] is not None for winner in winners.values()):
        figures += ["wrong", "wrong untuned"]
    seeds = spelled_seeds(options.seeds)[:60]
    title = f"The best of up to {options.budget:,} candidates, on the seeds {seeds}"
    names = ["policy", "winner"]
    notes = list(_notes(options, winners))
    return Sheet(title, [*names, *figures], rows, notes, names, (names, ["policy", *figures]))


def _spans_settings(winners: Winners) -> bool:
    """Whether any search had several settings, so that a score and not a mean chose its winner."""
    return any(winner["settings"] > 1 for winner in winners.values())


def _notes(options: SearchOptions, winners: Winners) -> Iterator[str]:
    for label, winner in winners.items():
        if winner["lost"]:
            yield f"{label}: {winner['lost']:,} of its candidates failed or were skipped."
        if winner["tried"] < options.budget:
            yield f"{label}: all {winner['tried']:,} of its candidates were tried."
    if _spans_settings(winners):
        yield "Means are over the settings. The lowest score wins: 0.8 is 20% better than untuned."
    yield "These seeds chose the winners, so report the leaderboard's figures, not these."
