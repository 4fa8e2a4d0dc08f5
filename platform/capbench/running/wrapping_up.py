"""After the last trial: the boards, their plots, and what MLflow's pages show."""

from capbench.running.options import Options
from capbench.running.plan import Plan
from capbench.running.progress import Reporter
from capbench.running.writer import OpenRequest
from capbench_tracking import publishing
from capbench_tracking.boards.board import Board, Selection, read_board
from capbench_tracking.plots.figures import figures_of, rendered

_TRIAL_RUN_SEEDS = 100


def publish(
    opened: list[OpenRequest], options: Options, reporter: Reporter
) -> tuple[list[Board], list[dict[str, bytes]]]:
    """Gives each request's board, and its figures as PNG."""

    def wants_trial_runs(plan: Plan) -> bool:
        few = len(plan.scenario.seeds) <= _TRIAL_RUN_SEEDS
        return few if options.trial_runs is None else options.trial_runs

    boards, pictures = [], []
    reporter.begin("leaderboards and plots", len(opened))
    for each in opened:
        request = each.plan.request
        board = read_board(each.experiment, Selection(owner=request.owner), request)
        assert board is not None
        publishing.publish_board(board)
        boards.append(board)
        pictures.append({name: rendered(f, "png") for name, f in figures_of(board).items()})
        publishing.publish_request(each.run, board, pictures[-1])
        reporter.advance(1)

    nested = [each for each in opened if wants_trial_runs(each.plan)]
    reporter.begin("trial runs in MLflow", sum(each.plan.scenario.trials for each in nested))
    for each in nested:
        for target in each.targets:
            records = target.setting_record, target.policy_record
            entry, seeds = target.open(each.experiment), each.plan.request.seeds
            publishing.publish_trials(each.experiment, entry, *records, seeds, reporter.advance)
    for each in opened:
        each.experiment.close_leftovers()
    return boards, pictures
