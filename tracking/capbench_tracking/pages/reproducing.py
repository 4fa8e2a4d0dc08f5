"""The commands that make a board's numbers again, and the rows whose numbers they cannot make."""

import shlex
from dataclasses import dataclass, field

import numpy as np

from capbench_tracking.boards.board import Board, Row, SettingBoard
from capbench_tracking.records import PolicyRecord, Request, Seeds, spelled_seeds


@dataclass
class _Rerun:
    """What a board needs of one request: some of its policies, by label, on some seeds."""

    request: Request
    seeds: Seeds
    policies: dict[str, PolicyRecord] = field(default_factory=dict)

    @property
    def needs_all_policies(self) -> bool:
        return {policy.label for policy in self.request.policies} <= self.policies.keys()

    @property
    def can_name_policies(self) -> bool:
        """Whether flags can choose just the policies that are needed."""
        flags = [policy.flag for policy in self.policies.values()]
        return bool(_words_of(self.request) and flags and all(flags))

    @property
    def plays_others(self) -> bool:
        """Whether its command also plays policies that are not on the board."""
        return not (self.needs_all_policies or self.can_name_policies)

    def command(self) -> str:
        words = _words_of(self.request)
        if not words:
            return self.request.provenance.get("reproduce", "")
        words[words.index("--seeds") + 1] = spelled_seeds(self.seeds)
        if self.can_name_policies and not self.needs_all_policies:
            words = [*_before_policies(words), "--only"]
            for policy in self.policies.values():
                words += ["--policy", policy.flag]
        return shlex.join(words)


def _words_of(request: Request) -> list[str]:
    """Return the words of the `capbench run` that repeats a request.

    There are none if no command line can name its scenario or a plugin, such as a script's class.
    """
    command = request.provenance.get("reproduce", "")
    words = shlex.split(command) if command.startswith("capbench run ") else []
    return words if "--seeds" in words else []


def _before_policies(words: list[str]) -> list[str]:
    """Cut off the flags that choose policies, with which a command ends."""
    places = [words.index(flag) for flag in ("--only", "--policy") if flag in words]
    return words[: min(places, default=len(words))]


def _request_to_repeat(board: Board, setting: SettingBoard, row: Row) -> Request:
    """Return the board's own request if that asks for the row, and else the last one that did."""
    setting_id = setting.setting.id
    for policy in board.request.policies_on(setting_id):
        is_row = policy.label == row.policy.label and policy.version == row.policy.version
        if is_row and any(requested.id == setting_id for requested in board.request.settings):
            return board.request
    return row.request


def _reruns(board: Board) -> list[_Rerun]:
    """Return a rerun for each request with rows, oldest first, so that the same versions win.

    The board's own request goes last, so that it chooses the settings again.
    """
    seeds = np.asarray(board.selection.seeds or board.request.seeds)
    last = _Rerun(board.request, seeds)
    by_request = {id(board.request): last}
    for setting in board.settings:
        for row in setting.rows:
            if row.outdated:
                continue
            request = _request_to_repeat(board, setting, row)
            rerun = by_request.setdefault(id(request), _Rerun(request, setting.seeds))
            rerun.seeds = np.union1d(rerun.seeds, setting.seeds)
            rerun.policies[row.policy.label] = row.policy
    started = {id(event): run.started for run, event in board.experiment.known_events()}
    earlier = [rerun for rerun in by_request.values() if rerun is not last]
    earlier.sort(key=lambda rerun: started.get(id(rerun.request), 0))
    return [*earlier, last]


def _report_command(board: Board, reruns: list[_Rerun]) -> str:
    selection = board.selection
    labels = list(selection.policies)
    if not labels and any(rerun.plays_others for rerun in reruns):
        for rerun in reversed(reruns):
            labels += [label for label in rerun.policies if label not in labels]
    words = ["capbench", "report", board.request.scenario]
    for label in labels:
        words += ["--policy", label]
    if selection.seeds:
        words += ["--seeds", spelled_seeds(selection.seeds)]
    if selection.metric:
        words += ["--metric", selection.metric]
    if selection.everything:
        words.append("--all")
    if selection.latest:
        words.append("--latest")
    return shlex.join(words)


def commands_for(board: Board) -> list[str]:
    """Return a run for each request that has rows on the board, and then the report."""
    reruns = _reruns(board)
    commands = []
    for rerun in reruns:
        command = rerun.command()
        owner = rerun.request.owner
        # Played under one name, two owners' rows of the same label would replace each other.
        if owner != board.request.owner:
            command = f"CAPBENCH_OWNER={shlex.quote(owner)} {command}"
        commands.append(command)
    return [*commands, _report_command(board, reruns)]


def _scenario_words(request: Request) -> list[str]:
    """Return the words that choose a request's settings: its scenario and its `--set` flags."""
    words = _before_policies(_words_of(request))
    if words:
        place = words.index("--seeds")
        del words[place : place + 2]
    return words


def _newest_alike(board: Board, request: Request) -> list[Request]:
    """Return the later requests that named the same scenario in the same way, newest first."""
    words = _scenario_words(request)
    later = []
    for _, event in board.experiment.known_events():
        if event is request:
            break
        if words and isinstance(event, Request) and _scenario_words(event) == words:
            later.append(event)
    return later


def _needs_its_item_in_file(policy: PolicyRecord) -> bool:
    """Whether its `--policy` flag is a label to which only the scenario's file gives a meaning."""
    is_named_by_label = policy.flag == policy.label
    is_plain_name = policy.label == policy.name and not policy.item.get("params")
    return is_named_by_label and not is_plain_name


def _is_edited_out(row: Row, setting: SettingBoard, later: list[Request]) -> bool:
    """Whether later requests show that the scenario's file no longer has the row or its setting."""
    if later and all(setting.setting.id != other.id for other in later[0].settings):
        return True
    policy = row.policy
    if not _needs_its_item_in_file(policy):
        return False
    with_whole_list = [request for request in later if "--only" not in _words_of(request)]
    if not with_whole_list:
        return False
    return (policy.label, policy.version) not in with_whole_list[0].versions


def _listed(titles: list[str]) -> str:
    return ", ".join(dict.fromkeys(titles))


def unfinished_note(board: Board) -> list[str]:
    """Return a sentence about the rows that lack trials which playing again would add, if any."""
    titles = []
    for setting in board.settings:
        for row in setting.rows:
            lacks_metric = len(row.metric_errors.get(setting.measure.column, ())) > 0
            if len(row.trials) < len(row.seeds) or lacks_metric:
                titles.append(row.title)
    if not titles:
        return []
    return [
        f"These rows lack trials or measures here, and are not ranked: {_listed(titles)}. "
        "Playing them again may rank them, and so change the places of others."
    ]


def limits_of_commands(board: Board) -> list[str]:
    """Return a sentence for each way in which the commands cannot give the board's numbers."""
    old_code = []
    edited_out = []
    later_by_request: dict[int, list[Request]] = {}
    for setting in board.settings:
        for row in setting.rows:
            request = _request_to_repeat(board, setting, row)
            if id(request) not in later_by_request:
                later_by_request[id(request)] = _newest_alike(board, request)
            if row.outdated:
                old_code.append(row.name)
            elif _is_edited_out(row, setting, later_by_request[id(request)]):
                edited_out.append(f"{row.title} on {setting.setting.name}")
    sentences = []
    if old_code:
        sentences.append(f"These commands cannot give the rows of old code: {_listed(old_code)}.")
    if edited_out:
        sentences.append(
            "These commands cannot give the rows that the scenario's file has lost since: "
            f"{_listed(edited_out)}."
        )
    return sentences + unfinished_note(board)
