"""Playing one stored trial again, arm by arm."""

import math
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from capbench.common import limits
from capbench.common.values import Floats
from capbench.errors import CapbenchError, InputError, nearest
from capbench.execution.entry import Entry
from capbench.execution.playing import Loaded, loading
from capbench.plugins.plugin import Plugin
from capbench.plugins.versions import surroundings
from capbench.runs.sharing import bundle, trust
from capbench.scenario.faults import Fault
from capbench.scenario.loading import Overrides, load_file
from capbench.scenario.policies import policy_entries_of
from capbench.scenario.setting import Setting
from capbench.scenario.writing import as_yaml
from capbench.simulation.simulator import run_trial
from capbench.simulation.timeline import Timeline
from capbench.simulation.trial import Trial, is_static_instance
from capbench.worlds.instance import Instance
from capbench_tracking.boards.board import Board, Row, SettingBoard
from capbench_tracking.boards.comparison import row_named
from capbench_tracking.boards.reading import check_labels
from capbench_tracking.records import PolicyRecord, spelled_seeds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# How many characters of a list a message shows.
_LONGEST_SETTINGS_TEXT = 600
_LONGEST_SEEDS_TEXT = 80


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

        world = self.world
        names = list(world.curves or ()) if isinstance(world, Instance) else []
        changes = not is_static_instance(world)
        return arms_over_time(self._title, self.timeline, names, changes)


class _Place(NamedTuple):
    """A row, with the setting and the board that it stands on."""

    board: Board
    setting: SettingBoard
    row: Row


def replay(
    boards: Sequence[Board], label: str, seed: int, setting: str | None, trusted: bool
) -> Replay:
    """Play a stored trial again from its stored source, and check that it gives the same result.

    Unless it is `trusted`, code that is not the user's own runs only if they agree.
    """
    place = _place_of(boards, label, setting)
    stored = _stored_trial(place.row, seed)
    fresh_imports = surroundings.remembering({})
    with tempfile.TemporaryDirectory(prefix="capbench-") as folder, fresh_imports:
        entry = _entry_from_store(place, Path(folder).resolve(), trusted)
        with loading(entry) as loaded, surroundings.random_state_kept():
            timeline = Timeline(loaded.horizon)
            trace = _trace_fits(loaded, seed)
            trial = run_trial(
                loaded.make, loaded.worlds, loaded.horizon, seed, trace=trace, timeline=timeline
            )
    column = "value" if pd.isna(stored["regret"]) else "regret"
    result = trial.measures[column] or 0
    if not math.isclose(result, stored[column], rel_tol=1e-12):
        raise CapbenchError(
            f"played again, seed {seed} of {place.row.title} gives the {column} {result:,.12g}, "
            f"and the store has {stored[column]:,.12g}. Either it does not draw only from its "
            "`rng`, or capbench, a library or a file that it reads has changed since"
        )
    title = f"{place.row.title} on {place.setting.title}, seed {seed}"
    return Replay(**vars(trial), timeline=timeline.columns(), _title=title)


def _place_of(boards: Sequence[Board], label: str, setting_name: str | None) -> _Place:
    """Find the one row that a label means, on the setting that is named if there are several."""
    check_labels(boards, [label])
    places = []
    for board in boards:
        for setting in board.settings:
            row = row_named(setting, label)
            if row is not None:
                places.append(_Place(board, setting, row))
    settings = [place.setting for place in places]
    choices = [setting.title if len(boards) > 1 else setting.setting.name for setting in settings]
    if setting_name is not None:
        places = [place for place in places if _is_called(place.setting, setting_name)]
        if not places:
            hint = nearest(str(setting_name), choices)
            raise InputError(f"{label} has no setting {setting_name!r}. {hint}")
    if len(places) > 1:
        listed = "; ".join(choices)[:_LONGEST_SETTINGS_TEXT]
        raise InputError(f"{label} has several settings. Name one of: {listed}")
    return places[0]


def _is_called(setting: SettingBoard, name: str) -> bool:
    return name in (setting.setting.name, setting.setting.id, setting.title)


def _stored_trial(row: Row, seed: int) -> pd.Series:
    """Return the stored result of a seed, which need not be one of those on the board."""
    trials = row.entry.read("trials") if row.entry else row.trials
    if seed not in trials["seed"].array:
        seeds = spelled_seeds(trials["seed"])[:_LONGEST_SEEDS_TEXT] if len(trials) else "none"
        raise InputError(f"{row.title} has no stored trial of seed {seed}. Its seeds are: {seeds}")
    trial = trials[trials["seed"] == seed].iloc[0]
    if trial["status"] != "ok":
        raise InputError(f"that trial has no result. It is {trial['status']}: {trial['error']}")
    return trial


def _trace_fits(loaded: Loaded, seed: int) -> bool:
    """Whether every round of a trial can be kept in memory."""
    world = loaded.worlds(seed)
    arms = world.arms if isinstance(world, Instance) else math.prod(world.problem.shape)
    return arms * loaded.horizon <= limits.TRACE_VALUES


def _entry_from_store(place: _Place, folder: Path, trusted: bool) -> Entry:
    """Download a row's scenario and sources into a folder, and load its entry from there."""
    board, setting, row = place
    keys, lacking = bundle.scenario_of(board.experiment, row.request, {row: []}, row.seeds, folder)
    keys = {key: value for key, value in keys.items() if key not in ("metrics", "objective")}
    if not trusted:
        names = [row.policy.name, setting.setting.environment.get("name", "")]
        foreign = trust.foreign_code(keys, folder, names, board.experiment.connection.location)
        if foreign:
            trust.ask(f"Replaying {row.title} of {row.owner}", foreign, folder)
    path = folder / "scenario.yaml"
    path.write_text(as_yaml(keys), "utf-8")
    try:
        loaded_setting = _setting_in(path, place)
        # An installed policy is better than its stored copy, which lacks its package's data.
        policy = _installed_policy(row.policy, folder)
        if policy is None and lacking:
            raise InputError(" ".join(lacking))
        policy = policy or load_file(path, Overrides()).policies[0].plugin
    except InputError as error:
        cause = str(error).replace(f"{folder}/", "")
        raise CapbenchError(f"{row.title} cannot be made again from the store: {cause}") from None
    return Entry(row.title, policy, loaded_setting)


def _setting_in(path: Path, place: _Place) -> Setting:
    """Find a row's setting in its downloaded scenario: by its id, or else by its position.

    The stored copy of an environment may give another id than the original did.
    """
    setting_id = place.setting.setting.id
    settings = load_file(path, Overrides(no_policies=True)).settings
    for setting in settings:
        if setting.id == setting_id:
            return setting
    position = [record.id for record in place.row.request.settings].index(setting_id)
    return settings[position]


def _installed_policy(record: PolicyRecord, folder: Path) -> Plugin | None:
    """Return the policy that is installed under a stored name, if it is the stored version."""
    if not _may_be_imported(record, folder):
        return None
    try:
        (installed,) = policy_entries_of(bundle.as_named(record), (), None)
    except Fault:
        return None
    return installed.plugin if installed.version == record.version else None


def _may_be_imported(record: PolicyRecord, folder: Path) -> bool:
    """Whether a stored name is an entry point, or a module whose downloaded copy we trust.

    An import runs code, and the name may be a stranger's. A module with a copy in `folder` has
    passed the question of trust, and any other has not.
    """
    module, colon, _ = record.name.partition(":")
    if not re.fullmatch(r"[\w.-]+", module) or module.endswith(".py"):
        return False
    copy = folder.joinpath("policies", record.version, "source", *module.split("."))
    return not colon or copy.is_dir() or copy.with_suffix(".py").is_file()
