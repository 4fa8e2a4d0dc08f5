"""Boards for double-blind review: without who made them, or where."""

import getpass
import os
import pwd
import re
import socket
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from capbench_tracking.boards.board import Board, Row
from capbench_tracking.pages.report import paths_in
from capbench_tracking.records import PolicyRecord, Request, SettingRecord

# These tell nobody apart, and "square root" must stay what it is.
_COMMON = {"root", "user", "admin", "ubuntu", "home", "localhost", "127.0.0.1", "anonymous"}
_VERSIONS = ("capbench", "python", "numpy", "numba", "ray")
_FOLDERS = r"(?<![\w.:/~…])(?:~|\.\.)?(?:/[^\s/'\"]+)+/"


def _requests(boards: Sequence[Board]) -> Iterator[Request]:
    for board in boards:
        yield from (board.request, *(row.request for row in board.rows))


def _of_git() -> Iterator[str]:
    """The author's name and address, and each remote with its account."""
    command = ["git", "config", "--get-regexp", r"^(user\.(name|email)|remote\..*\.(push)?url)$"]
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run(command, capture_output=True, timeout=10).stdout
        for line in said.decode(errors="replace").splitlines():
            key, _, value = line.partition(" ")
            yield value
            path = re.search(r"[\w.-]+/[\w.-]+$", value.rstrip("/"))
            if key.startswith("remote.") and path:
                yield from (path[0].removesuffix(".git"), path[0].partition("/")[0])
            elif key == "user.name":
                yield from (part for part in value.split() if len(part) > 2)


def _identities(boards: Sequence[Board]) -> Iterator[str]:
    host = socket.gethostname()
    yield from (host, host.partition(".")[0], Path.home().name, *_of_git())
    with suppress(KeyError, OSError):  # a container's user may have no name
        yield from (getpass.getuser(), pwd.getpwuid(os.getuid()).pw_gecos.partition(",")[0])
    for request in _requests(boards):
        commit = request.provenance.get("git_commit", "")
        yield from (commit, commit[:7])
        addresses = re.findall(r"\w+://\S+", request.provenance.get("command", ""))
        yield from (urlsplit(address).hostname or "" for address in addresses)


def _any_of(texts: Iterable[str]) -> str:
    """A pattern for the longest of some texts. Without any, it never matches."""
    return "|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)"


class Disguise:
    """Knows the words and folders that would give away the authors of some boards."""

    def __init__(self, boards: Sequence[Board]) -> None:
        owners = dict.fromkeys(request.owner for request in _requests(boards))
        # Two owners' rows may differ in nothing else.
        self._owners = {name.casefold(): f"author {n}" for n, name in enumerate(owners, 1)}
        words = {*owners, *_identities(boards)}
        words = {word for word in words if len(word) > 1 and word.casefold() not in _COMMON}
        # Also within ada_ucb and AdaUCB, but not within adaptive.
        self._words = re.compile(rf"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:{_any_of(words)})(?![a-z])")
        folders = {Path(path).parent for path in paths_in(boards) if path.startswith("/")}
        known = {f"{folder}/" for folder in (*folders, Path.cwd(), Path.home())} - {"//"}
        self._folders = _any_of(known)

    def found_in(self, text: str) -> str | None:
        """A word or a folder in some text that gives an author away."""
        found = re.search(self._folders, text) or self._words.search(text)
        return found[0] if found else None

    def hidden(self, value: Any) -> Any:
        """Plain data, with its paths cut to their last parts and the authors' words replaced."""
        if isinstance(value, dict):
            return {self.hidden(key): self.hidden(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.hidden, value))
        if not isinstance(value, str):
            return value
        value = re.sub(rf"(?:{self._folders})(?:[^\s/'\"]+/)*|{_FOLDERS}", "…/", value)
        return self._words.sub(lambda word: self._owner(word[0]), value)

    def _owner(self, name: str) -> str:
        """Each word has a stand-in of its own, so that two labels never become one."""
        return self._owners.setdefault(name.casefold(), f"name {len(self._owners) + 1}")

    def _fields(self, record: Any, *names: str) -> Any:
        return replace(record, **{name: self.hidden(getattr(record, name)) for name in names})

    def _policy(self, policy: PolicyRecord) -> Any:
        policy = replace(policy, name=policy.name.rpartition("/")[2])
        return self._fields(policy, "label", "name", "summary", "params", "item")

    def _setting(self, setting: SettingRecord) -> Any:
        if name := setting.environment.get("name"):
            world = {**setting.environment, "name": name.rpartition("/")[2]}
            setting = replace(setting, environment=world)
        return self._fields(setting, "name", "swept", "instance", "environment")

    def _request(self, request: Request) -> Request:
        plain: Request = self._fields(request, "scenario", "description", "printed")
        return replace(
            plain,
            owner=self._owner(request.owner),
            settings=list(map(self._setting, request.settings)),
            policies=list(map(self._policy, request.policies)),
            provenance={k: v for k, v in request.provenance.items() if k in _VERSIONS},
        )

    def _row(self, row: Row, request: Request) -> Row:
        return replace(
            row,
            name=self.hidden(row.name),
            request=request,
            policy=self._policy(row.policy),
            trials=row.trials.assign(error=row.trials["error"].map(self.hidden, "ignore")),
            metric_errors={name: own.map(self.hidden) for name, own in row.metric_errors.items()},
        )

    def board(self, board: Board) -> Board:
        """A board to show. Its numbers are the same."""
        distinct = {id(request): request for request in _requests([board])}
        requests = {key: self._request(request) for key, request in distinct.items()}
        settings = [
            replace(
                each,
                scenario=self.hidden(each.scenario),
                setting=self._setting(each.setting),
                rows=[self._row(row, requests[id(row.request)]) for row in each.rows],
                metrics=[self._fields(metric, "summary") for metric in each.metrics],
            )
            for each in board.settings
        ]
        return replace(board, request=requests[id(board.request)], settings=settings)
