"""A board's scenario and its plugins as they ran, written to a folder that needs nothing else."""

import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from capbench.errors import CapbenchError
from capbench.plugins.files import digest_now
from capbench.plugins.versions.members import members
from capbench.scenario.overrides import replaced, texts_in
from capbench.scenario.writing import as_yaml
from capbench_tracking.boards.board import Board, Row
from capbench_tracking.plots.names import file_name
from capbench_tracking.records import PolicyRecord, Request, Seeds, spelled_seeds
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.runs import Run

FOLDER = "reproduce"


def _download(run: Run, below: str, folder: Path) -> list[str]:
    """Copy a folder of artifacts. Gives their paths."""
    paths = [path for path in run.all_paths(below) if ".." not in Path(path).parts]
    for path in paths:
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(run.get(path))
    return paths


def as_named(policy: PolicyRecord) -> dict[str, Any]:
    """By the name that it was run under. A default that has no plain form is left to its class."""
    given = {k: v for k, v in policy.params.items() if not re.search(r"<\w+ [0-9a-f]{12}>", str(v))}
    return {"name": policy.name, "params": policy.item.get("params", {} if policy.item else given)}


def _policy(row: Row, folder: Path) -> dict[str, Any]:
    policy, own = row.policy, f"policies/{row.policy.version}"
    stored = _download(row.entry.run, "source", folder / own) if row.entry else []
    item = dict(policy.item or as_named(policy))
    if not policy.item:  # the first release kept the files, but not which of them has the class
        where, _, name = policy.name.rpartition(":")
        module = Path(where).stem if where.endswith(".py") else where.replace(".", "/")
        ends = f"/{module}.py", f"/{module}/__init__.py"
        item["name"] = next((f"{p}:{name}" for p in stored if p.endswith(ends)), policy.name)
    copies = {text: f"{own}/{text}" for text in texts_in(item) if text.partition(":")[0] in stored}
    return {**replaced(item, copies), "name": copies.get(item["name"], policy.name)}


def _with_files(data: Any, files: Mapping[str, str], folder: Path, lacking: list[str]) -> Any:
    """The store has only the hashes of files that parameters name, so they come from this disk."""
    copies = {}
    for path, digest in ((Path(path), digest) for path, digest in files.items() if digest):
        if not path.exists() or digest_now(path) != digest:
            lacking.append(f"{path} is not in the folder, since it is gone or has changed.")
            copies[str(path)] = f"data/{digest}/{path.name}"
            continue
        copy = folder / "data" / digest / path.name
        (copy if path.is_dir() else copy.parent).mkdir(parents=True, exist_ok=True)
        for name, file in members(path):
            (copy.parent / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy.parent / name)
        copies[str(path)] = copy.relative_to(folder).as_posix()
    return replaced(data, copies)


def scenario_of(
    experiment: Experiment, request: Request, rows: Sequence[Row], seeds: Seeds, folder: Path
) -> tuple[dict[str, Any], list[str]]:
    """A request's scenario for some rows and seeds, and what it lacks. Its files go to `folder`."""
    run, lacking = experiment.run_of(request), list[str]()
    data = yaml.safe_load(run.get("scenario.yaml"))
    if not isinstance(data, dict):
        raise CapbenchError(f"the store has lost the scenario.yaml of its run {run.id}")
    data.pop("originals", None)
    _download(run, "environment", folder)
    _download(run, "metrics", folder)
    policies: dict[str, dict[str, Any]] = {}
    distinct = {(row.title, row.policy.version, *row.policy.settings): row for row in rows}
    for row in distinct.values():
        label = row.title if row.title not in policies else f"{row.title} @{row.policy.version[:6]}"
        # Row by row, since two may have had different content at one path.
        missing: list[str] = []
        item = _with_files(_policy(row, folder), row.policy.files, folder, missing)
        lacking += (f"{sentence} So {row.title} is left out." for sentence in missing)
        if not missing:
            key = repr((label, row.policy.settings)) if row.policy.settings else label
            policies[key] = {**item, "label": label[-200:]}
    data = _with_files(data, request.files, folder, lacking)
    return data | {"seeds": spelled_seeds(seeds), "policies": list(policies.values())}, lacking


def write_bundle(boards: Sequence[Board], report: Path, shown: Callable[[Any], Any]) -> list[str]:
    """Write the folder that reproduces a report. Gives what it lacks, in sentences.

    `shown` makes of a name or a description what the report has. No number depends on those.
    """
    folder, lacking, libraries = report / FOLDER, list[str](), dict[str, str]()
    folder.mkdir(parents=True, exist_ok=True)
    for board in boards:
        own = {setting.id for setting in board.request.settings}
        rows = [row for s in board.settings if s.setting.id in own for row in s.rows] or board.rows
        if not board.experiment.run_of(board.request).get("scenario.yaml"):
            lacking.append(f"The store has lost the scenario of {board.request.scenario}.")
            continue
        data, missing = scenario_of(
            board.experiment, board.request, rows, board.settings[0].seeds, folder
        )
        data |= {key: shown(data[key]) for key in ("name", "description", "print") if key in data}
        for item in data["policies"]:
            item |= {key: shown(item[key]) for key in ("label", "print", "tuned") if key in item}
        path = folder / f"{file_name(shown(board.request.scenario))}.yaml"
        path.write_text(f"# Written by `capbench report`.\n{as_yaml(data)}", "utf-8")
        lacking += missing
        if any(setting.setting.id not in own for setting in board.settings):
            lacking.append(
                f"It leaves out the settings of {board.request.scenario} that --all adds."
            )
        for request in (*(row.request for row in rows), board.request):
            libraries |= {
                n: v for n, v in request.provenance.items() if n in ("numpy", "numba", "ray")
            }
            libraries |= request.libraries
    origin = boards[0].request.provenance
    first = f"# capbench {origin.get('capbench')} ran on Python {origin.get('python')}, with these."
    pins = (f"{name}=={version}" for name, version in sorted(libraries.items()))
    (folder / "requirements.txt").write_text("\n".join([first, *pins, ""]), "utf-8")
    return lacking
