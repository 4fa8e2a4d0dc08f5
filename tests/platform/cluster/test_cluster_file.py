import itertools
import re
import subprocess
import tomllib

import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.util import prepare_config, validate_config

from commands import ROOT


def test_ray_accepts_it_and_adds_nothing_that_we_would_not_want(monkeypatch):
    monkeypatch.chdir(ROOT)
    config = prepare_config(yaml.safe_load((ROOT / "cluster.yaml").read_text()))
    validate_config(config)
    assert config["provider"]["region"] and config["auth"]["ssh_user"]
    worker = config["available_node_types"]["worker"]
    assert worker["min_workers"] < worker["max_workers"]
    commands = " ".join(
        c for key, value in config.items() if key.endswith("commands") for c in value
    )
    assert not re.search(r"0\.0\.0\.0|ray-wheels|\.dev0", commands)
    for part in ("--dashboard-host=127.0.0.1", "--host 127.0.0.1", "MLFLOW_TRACKING_URI=http"):
        assert part in commands


def test_the_nodes_and_make_take_their_versions_from_the_one_constraints_file():
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    commands = " ".join(config["setup_commands"])
    assert (
        config["file_mounts"][re.search(r"--constraints (\S+)", commands)[1]] == "constraints.txt"
    )
    assert (
        config["file_mounts"][re.search(r"--requirements (\S+)", commands)[1]] == "pyproject.toml"
    )
    assert "==" not in commands
    for target in ("demo", "test"):
        steps = subprocess.check_output(["make", "-nB", "-C", ROOT, target], text=True)
        (install,) = [line for line in steps.splitlines() if " install " in line]
        assert "--constraint constraints.txt" in install


def test_the_constraints_pin_every_dependency_and_hold_only_versions():
    pins = list(map(Requirement, (ROOT / "constraints.txt").read_text().splitlines()))
    assert all(not pin.url and re.fullmatch(r"==[\w.]+", str(pin.specifier)) for pin in pins)
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = itertools.chain(project["dependencies"], *project["optional-dependencies"].values())
    for requirement in map(Requirement, wanted):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == requirement.name]
        assert versions and all(version in requirement.specifier for version in versions)
