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
    if has_others and policies and all(policy.flag for policy in policies):
        # The command ends with its policies.
        end = min((words.index(w) for w in ("--only", "--policy") if w in words), default=None)
        named = (word for policy in policies for word in ("--policy", policy.flag))
        return shlex.join([*words[:end], "--only", *named]), False
    return shlex.join(words), has_others


def commands_for(board: Board) -> list[str]:
    """A run for each request that has rows on the board, and then the report.

    The board's own request goes last, so that it chooses the settings again.
    """
    latest, chosen, runs = board.request, board.selection, []
    own = {setting.id for setting in latest.settings}
    asked: dict[int, tuple[Request, dict[str, PolicyRecord]]] = {id(latest): (latest, {})}
    for setting in board.settings:
        for row in setting.rows:
            request = latest if board.is_latest(row) and setting.setting.id in own else row.request
            if not row.outdated:
                asked.setdefault(id(request), (request, {}))[1][row.policy.label] = row.policy
    for request, policies in reversed(asked.values()):
        seeds = chosen.seeds or (request if chosen.everything else latest).seeds
        command, has_others = _run(request, list(policies.values()), spelled_seeds(seeds))
        if request.owner != latest.owner:  # or one label of two owners would be one row
            command = f"CAPBENCH_OWNER={shlex.quote(request.owner)} {command}"
        runs.append((command, has_others))
    labels = list(chosen.policies)
    if not labels and any(has_others for _, has_others in runs):
        labels = list(dict.fromkeys(label for _, policies in asked.values() for label in policies))
    words = ["capbench", "report", latest.scenario]
    words += [word for label in labels for word in ("--policy", label)]
    words += ["--seeds", spelled_seeds(chosen.seeds)] if chosen.seeds else []
    words += ["--metric", chosen.metric] if chosen.metric else []
    words += ["--all"] if chosen.everything else []
    words += ["--latest"] if chosen.latest else []
    return [*(command for command, _ in runs), shlex.join(words)]
