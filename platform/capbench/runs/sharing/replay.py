"""Playing one stored trial again, arm by arm."""

import math
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from capbench.common import limits
from capbench.common.values import Floats
from capbench.errors import CapbenchError, InputError, nearest
from capbench.execution.entry import Entry
from capbench.execution.playing import loading
from capbench.plugins.versions import surroundings
from capbench.runs.sharing import bundle, trust
from capbench.scenario.loading import Overrides, load_file
from capbench.scenario.policies import policy_entries_of
from capbench.scenario.schema import Fault
from capbench.scenario.writing import as_yaml
from capbench.simulation.simulator import run_trial
from capbench.simulation.trial import Timeline, Trial
from capbench.worlds.instance import Instance
from capbench_tracking.boards.board import Board, Row, SettingBoard
from capbench_tracking.boards.comparison import row_named
from capbench_tracking.boards.reading import check_labels
from capbench_tracking.records import PolicyRecord, spelled_seeds

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Replay(Trial):
    """A `Trial` that gave its stored regret again.

    Attributes:
        timeline: arrays by ``round``: ``regret``, and with a column for each arm, ``plays``,
            ``lower``, ``upper``, ``capacity``, ``best_plays`` and ``regret_by_arm``.
    """

    timeline: dict[str, Floats]
    _title: str

    def plot(self) -> "Figure":
        """Each arm over time: its plays, bounds and capacity, and where the regret came from."""
        from capbench_tracking.plots.arms import arms_over_time

        world = self._world
        names = list(getattr(world, "curves", None) or ()) if isinstance(world, Instance) else []
        changes = not (isinstance(world, Instance) and world._is_static)
        return arms_over_time(self._title, self.timeline, names, changes)


def _chosen(
    boards: Sequence[Board], label: str, setting: str | None
) -> tuple[Board, SettingBoard, Row]:
    check_labels(boards, [label])
    found = [(b, s, row) for b in boards for s in b.settings if (row := row_named(s, label))]
    names = [each.title if len(boards) > 1 else each.setting.name for _, each, _ in found]
    if setting is not None:
        found = [f for f in found if setting in (f[1].setting.name, f[1].setting.id, f[1].title)]
        if not found:
            raise InputError(f"{label} has no setting {setting!r}. {nearest(str(setting), names)}")
    if len(found) > 1:
        raise InputError(f"{label} has several settings. Name one of: {'; '.join(names)[:600]}")
    return found[0]


def _is_installed_name(policy: PolicyRecord, folder: Path) -> bool:
    """Whether it is an entry point, or a module whose stored copy we are trusted to run."""
    module, colon, _ = policy.name.partition(":")
    if not re.fullmatch(r"[\w.-]+", module) or module.endswith(".py"):
        return False
    stored = folder.joinpath("policies", policy.version, "source", *module.split("."))
    return not colon or stored.is_dir() or stored.with_suffix(".py").is_file()


def _entry(board: Board, setting: SettingBoard, row: Row, folder: Path, trusted: bool) -> Entry:
    """With the installed policy if it is that version, since it has its package's data too."""
    data, lacking = bundle.scenario_of(board.experiment, row.request, {row: []}, row.seeds, folder)
    data = {key: value for key, value in data.items() if key not in ("metrics", "objective")}
    names = [row.policy.name, setting.setting.environment.get("name", "")]
    location = board.experiment.connection.location
    if not trusted and (files := trust.foreign_code(data, folder, names, location)):
        trust.ask(f"Replaying {row.title} of {row.owner}", files, folder)
    path = folder / "scenario.yaml"
    path.write_text(as_yaml(data), "utf-8")
    place = [each.id for each in row.request.settings].index(setting.setting.id)
    try:
        worlds = load_file(path, Overrides(no_policies=True)).settings
        # The stored copy of an environment may have another id.
        world = next((each for each in worlds if each.id == setting.setting.id), worlds[place])
        with suppress(Fault):
            if _is_installed_name(row.policy, folder):
                (live,) = policy_entries_of(bundle.as_named(row.policy), (), None)
                if live.version == row.policy.version:
                    return Entry(row.title, live.plugin, world)
        if lacking:
            raise InputError(" ".join(lacking))
        return Entry(row.title, load_file(path, Overrides()).policies[0].plugin, world)
    except InputError as error:
        cause = str(error).replace(f"{folder}/", "")
        raise CapbenchError(f"{row.title} cannot be made again from the store: {cause}") from None


def replay(
    boards: Sequence[Board], label: str, seed: int, setting: str | None, trusted: bool
) -> Replay:
    board, shown, row = _chosen(boards, label, setting)
    stored = row.entry.read("trials") if row.entry else row.trials
    if seed not in stored["seed"].array:
        seeds = spelled_seeds(stored["seed"])[:80] if len(stored) else "none"
        raise InputError(f"{row.title} has no stored trial of seed {seed}. Its seeds are: {seeds}")
    record: Any = stored[stored["seed"] == seed].iloc[0]
    if record["status"] != "ok":
        raise InputError(f"that trial has no result. It is {record['status']}: {record['error']}")
    with tempfile.TemporaryDirectory(prefix="capbench-") as folder, surroundings.remembering({}):
        entry = _entry(board, shown, row, Path(folder).resolve(), trusted)
        with loading(entry) as loaded, surroundings.random_state_kept():
            first, timeline = loaded.worlds(seed), Timeline(loaded.horizon)
            arms = first.arms if isinstance(first, Instance) else math.prod(first.problem.shape)
            fits = arms * loaded.horizon <= limits.TRACE_VALUES
            trial = run_trial(
                loaded.make, loaded.worlds, loaded.horizon, seed, trace=fits, timeline=timeline
            )
    column = "value" if pd.isna(record["regret"]) else "regret"
    now, then = trial.measures[column] or 0, record[column]
    if not math.isclose(now, then, rel_tol=1e-12):
        raise CapbenchError(
            f"played again, seed {seed} of {row.title} gives the {column} {now:,.12g}, and "
            f"the store has {then:,.12g}. Either it does not draw only from its `rng`, "
            "or capbench, a library or a file that it reads has changed since"
        )
    return Replay(
        **vars(trial),
        timeline=timeline.columns(),
        _title=f"{row.title} on {shown.title}, seed {seed}",
    )
