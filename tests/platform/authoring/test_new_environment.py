"""A scaffolded environment passes its check, and the check explains each way to break it."""

from pathlib import Path

import pytest

import capbench
from commands import QUICK, write


@pytest.mark.slow
def test_a_new_environment_passes_its_check_and_runs(cli, store):
    steps = cli("new-environment", "my-world").out.splitlines()[1:]
    check = steps[0].split()[1:]
    assert "µs a round" in cli(*check, "--horizon", 50).out
    run = steps[1].split()[1:]
    assert "shared=0.9" in cli(*run, "--seeds", 1, "--set", "horizon=9", *QUICK).out


def test_a_new_environment_writes_nothing_if_its_scenario_exists(cli):
    cli("new-environment", "my-world")
    Path("my_world.py").unlink()
    assert "my-world.yaml exists already" in cli("new-environment", "my-world", status=2).err
    assert not Path("my_world.py").exists()


def test_the_built_in_environments_and_metrics_are_listed(cli):
    assert "delay=5" in cli("environments").out
    assert "overload" in cli("metrics").out


@pytest.mark.parametrize(
    ("old", "new", "check", "advice"),
    [
        ("np.where(action > 0, reward, 0)", "reward[1:]", "steps", "round 1, in the environment"),
        ("np.where(action > 0, reward, 0)", "reward / action.sum()", "steps", "with no plays"),
        ("horizon=horizon", "horizon=5", "steps", "its problem has the horizon 5"),
        ("self.rng = rng", "self.rng = np.random.default_rng()", "seed", "differed"),
        ("self.rng = rng", "self.rng = rng; np.random.seed(1)", "seed", "global random"),
        (
            "noise = np.sqrt",
            "self.rng.random(action.sum()); noise = np.sqrt",
            "noise",
            "other random",
        ),
        ("self.rng = rng", "self.rng = rng = np.random.default_rng(0)", "seed", "the same trial"),
        (
            "noise = np.sqrt",
            "vars(self).setdefault('more', {0: [np.random.RandomState(1)]})[0][0].rand(sum(action))"
            "; noise = np.sqrt",
            "noise",
            "other random",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_each_failure_of_the_check_says_what_to_change(cli, old, new, check, advice):
    cli("new-environment", "w")
    write("w.py", Path("w.py").read_text().replace(old, new))
    assert cli("check-environment", "w.py", "--horizon", 20, status=1).out.count("FAIL") == 1
    with pytest.raises(capbench.PluginError, match=f"(?s)FAIL  {check}: .*{advice}"):
        capbench.check_environment("w.py", horizon=20)
