"""A load test turned into a scenario and a plot on disk."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from capbench.loadtest.draft import draft_scenario
from capbench.loadtest.fitting import doubts, fit_arm, noise_of
from capbench.loadtest.measurements import read_load_test
from capbench.loadtest.plot import plot_fits, png_of
from capbench.loadtest.saving import plot_path, save
from capbench.loadtest.summary import fit_table
from capbench.scenario.overrides import parse_overrides


class Conversion(NamedTuple):
    """What to tell the user."""

    summary: str
    warnings: list[str]
    plot: Path


def convert(
    source: Path,
    output: Path,
    *,
    arm_columns: Sequence[str],
    plays_column: str,
    reward_column: str,
    where: Sequence[str] = (),
    decimal: str | None = None,
    model: str = "curves",
    overrides: Sequence[str] = (),
    force: bool = False,
) -> Conversion:
    """Read, fit and write. Bad input raises `InputError` before anything is written."""
    plot, changes = plot_path(output), parse_overrides(overrides)
    test = read_load_test(source, arm_columns, plays_column, reward_column, where, decimal)
    arms = [fit_arm(name, points) for name, points in test.arms.items()]
    noise = noise_of(arms)
    poor = list(filter(None, map(doubts, arms)))
    heading = [
        f"Written by `capbench fit` from {source.name}; it needs no other file.",
        f"Arms: {', '.join(arm_columns)}. Plays: {test.plays_name}. Reward: {test.reward_name}.",
        *(f"Only rows with {condition}" for condition in where),
        *(f"Warning: {doubt}" for doubt in poor),
    ]
    draft = draft_scenario(
        arms, noise, model=model, overrides=changes, heading=heading, output=output
    )
    picture = png_of(plot_fits(arms, test.plays_name, test.reward_name))
    save({output: draft.text.encode(), plot: picture}, source, force)
    return Conversion(
        "\n".join([fit_table(arms), "", *draft.values]),
        [*test.warnings, *poor, *noise.warnings, *draft.warnings],
        plot,
    )
