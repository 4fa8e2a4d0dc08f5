import re
import tomllib

import yaml
from packaging.requirements import Requirement
from ray.autoscaler._private.util import prepare_config, validate_config

from commands import ROOT


def test_ray_accepts_it_and_adds_nothing_that_we_would_not_want():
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

    pins = dict(re.findall(r"([\w-]+)(?:\[\w+\])?==([\d.]+)", commands))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for requirement in map(Requirement, project["dependencies"]):
        assert pins[requirement.name] in requirement.specifier
