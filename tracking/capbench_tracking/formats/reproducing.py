"""The commands that make a board's numbers again."""

import shlex
from collections.abc import Sequence

from capbench_tracking.boards.board import Board
from capbench_tracking.records import PolicyRecord, Request, spelled_seeds


def _run(request: Request, policies: Sequence[PolicyRecord], seeds: str) -> tuple[str, bool]:
    """A request's command for some seeds and policies, and whether it runs others too."""
    command = request.provenance.get("reproduce", "")
    has_others = len(policies) < len(request.policies)
    if not command.startswith("capbench run ") or "--seeds" not in (words := shlex.split(command)):
        return command, has_others  # only its own program can run it
    words[words.index("--seeds") + 1] = seeds
    if has_others and all(policy.flag for policy in policies):
        # The command ends with its policies.
        end = min((words.index(w) for w in ("--only", "--policy") if w in words), default=None)
        named = (word for policy in policies for word in ("--policy", policy.flag))
        return shlex.join([*words[:end], "--only", *named]), False
    return shlex.join(words), has_others


def commands_for(board: Board) -> list[str]:
    """A run for each request that has rows on the board, and then the report.

    The board's own request goes last, so that it chooses the settings again.
    """
    asked: dict[int, tuple[Request, dict[str, PolicyRecord]]] = {}
    for row in sorted(board.rows, key=lambda row: not board.is_latest(row)):
        request = board.request if board.is_latest(row) else row.request
        if not row.outdated:
            asked.setdefault(id(request), (request, {}))[1][row.policy.label] = row.policy
    chosen, runs = board.selection, []
    for request, policies in reversed(asked.values()):
        seeds = (request if chosen.everything else board.request).seeds
        runs.append(_run(request, list(policies.values()), spelled_seeds(chosen.seeds or seeds)))
    words = ["capbench", "report", board.request.scenario]
    if any(has_others for _, has_others in runs):
        labels = dict.fromkeys(label for _, policies in asked.values() for label in policies)
        words += [word for label in labels for word in ("--policy", label)]
    words += ["--seeds", spelled_seeds(chosen.seeds)] if chosen.seeds else []
    words += ["--metric", chosen.metric] if chosen.metric != "regret" else []
    words += ["--all"] if chosen.everything else []
    return [*(command for command, _ in runs), shlex.join(words)]
