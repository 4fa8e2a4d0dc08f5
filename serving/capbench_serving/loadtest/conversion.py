"""A load test turned into its best split or limits, and a scenario and a plot on disk."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from capbench import InputError, toolkit
from capbench_serving.loadtest.advice import Advice, advise
from capbench_serving.loadtest.advice_files import scenario_text
from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.draft import Draft, draft_scenario
from capbench_serving.loadtest.fitting import MOST_ERRORS, Arm, doubts, fit_arm, noise_of
from capbench_serving.loadtest.fleet import fleet_of
from capbench_serving.loadtest.measurements import LoadTest, read_load_test
from capbench_serving.loadtest.plot import plot_fits
from capbench_serving.loadtest.split import fit_table, split_table
from capbench_serving.tables.text import listed


class Conversion(NamedTuple):
    """What to tell the user. `advice` is for a load of requests."""

    descriptions: list[str]
    summary: str
    warnings: list[str]
    advice: Advice | None


def convert(
    sources: Sequence[Path],
    output: Path | None,
    choices: Choices,
    *,
    load: Mapping[str, Any] | None = None,
    model: str = "curves",
    overrides: Sequence[str] = (),
    force: bool = False,
) -> Conversion:
    """Read, fit and write. Bad input raises `InputError` before anything is written."""
    plot = output and plot_path(output)
    changes = toolkit.parse_overrides(overrides)
    if model != "curves" and (choices.latency_target or load):
        raise InputError("--latency-target needs --model curves: a capacity has no latency")
    choices = replace(choices, for_queues=bool(load))
    test = read_load_test(sources, choices)
    target = None if load else choices.latency_target  # in a queue, each request has its own time
    arms = _fitted(test, choices, target)
    poor_fits = doubts(*arms)
    heading = _heading(test, choices, poor_fits, target)
    path = output or Path("fit.yaml")
    advice = None
    if load:
        keys, params = _for_queues(changes)
        advice = advise(arms, fleet_of(arms, test, choices), {"load": dict(load), **params})
        text = scenario_text(advice, keys, heading, path)
        summary, warnings = advice.summary, advice.warnings
    else:
        noise = noise_of(arms)
        draft = draft_scenario(
            arms, noise, model=model, overrides=changes, heading=heading, output=path
        )
        text = draft.text
        has_users = any("instance.plays" in key for key in changes)
        summary = _split_summary(arms, draft, test, target, has_users)
        warnings = [*noise.warnings, *draft.warnings]
        warnings += (doubt for split in draft.splits for doubt in split.doubts())
    if output and plot:
        figure = plot_fits(arms, test.plays_name, test.reward_name, test.latency_name)
        save({output: text.encode(), plot: toolkit.png_of(figure, dpi=110)}, test.files, force)
    warnings = [*test.warnings, *poor_fits, *warnings]
    return Conversion(test.descriptions, summary, warnings, advice)


def _fitted(test: LoadTest, choices: Choices, target: float | None) -> list[Arm]:
    allowed = choices.max_errors
    if allowed is not None and not any(test.errors.values()):
        raise InputError("--max-errors needs --error-column: the table has no errors that we know")
    # A split of users may rest on a server's successes, but a limit must not count on it.
    if allowed is None and choices.for_queues:
        allowed = MOST_ERRORS
    arms = [
        fit_arm(name, own, test.latencies[name], target, test.errors[name], allowed)
        for name, own in test.arms.items()
    ]
    if not any(arm.most for arm in arms):
        raise InputError(f"every load has more errors than --max-errors {allowed:g}")
    if target is not None and not any(max(arm.earned.values()) > 0 for arm in arms):
        least = min((min(arm.latency.values()) for arm in arms if arm.latency), default=math.nan)
        cause = (
            f"no load meets --latency-target {target:g}: the least {test.latency_name} is "
            f"{least:g}. The target is in that column's unit."
        )
        raise InputError(" ".join([cause, *test.descriptions]))
    return arms


def _heading(
    test: LoadTest, choices: Choices, poor_fits: Sequence[str], target: float | None
) -> list[str]:
    """The lines of the scenario's first comment."""
    files = listed([path.name for path in test.files])
    lines = [
        f"Written by `capbench fit` from {files}; it needs no other file.",
        *test.descriptions,
        f"Arms: {', '.join(choices.arm_columns) or 'files'}. Plays: {test.plays_name}. "
        f"Reward: {test.reward_name}.",
    ]
    if target:
        lines.append(f"A load earns nothing if its {test.latency_name} is above {target:g}.")
    lines += (f"Only rows with {condition}" for condition in choices.where)
    lines += (f"Warning: {doubt}" for doubt in poor_fits)
    return lines


def _split_summary(
    arms: Sequence[Arm], draft: Draft, test: LoadTest, target: float | None, has_users: bool
) -> str:
    splits = [split_table(s, test.reward_name, test.latency_name, target) for s in draft.splits]
    text = "\n\n".join([fit_table(arms), "\n".join(draft.values), *splits])
    if not has_users:
        text += "\nThat number of users is assumed. Give yours with --set plays=N."
    return text + "\nFor a proxy's limits, and what they gain, give --users N or --rate R."


def _for_queues(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What `--set` gives the scenario, and what it gives its environment."""
    names = ("sizes", "queue_timeout", "interval", "health_check")
    params = {f"environment.{name}": name for name in names}
    known = ["name", "description", "horizon", "seeds", *params]
    for key in changes:
        if key not in known:
            hint = toolkit.suggestion(key, known)
            raise InputError(f"--set, with --rate or --users, takes no {key!r}. {hint}")
    keys = {key: value for key, value in changes.items() if key not in params}
    return keys, {name: changes[key] for key, name in params.items() if key in changes}


def plot_path(output: Path) -> Path:
    """Where the plot of the scenario `output` goes."""
    if output.suffix.lower() not in (".yaml", ".yml"):
        raise InputError(f"-o {output}: a scenario's name must end in .yaml or .yml")
    return output.with_suffix(".png")


def save(files: Mapping[Path, bytes], sources: Sequence[Path], force: bool) -> None:
    """Write each file whole. None is written if one would replace other content unasked."""
    try:
        for path, content in files.items():
            _check(path, content, sources, force)
        for path, content in files.items():
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            toolkit.write_file(target, content)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def _check(path: Path, content: bytes, sources: Sequence[Path], force: bool) -> None:
    if not path.exists():
        return
    if not path.is_file():
        raise InputError(f"{path}: is not a file. Choose another -o")
    if any(source.exists() and path.samefile(source) for source in sources):
        raise InputError(f"{path}: is the load test itself. Choose another -o")
    if not force and path.read_bytes() != content:
        raise InputError(f"{path}: exists. Choose another -o, or add --force to replace it")
