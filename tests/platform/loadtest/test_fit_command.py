import csv
import subprocess
import sys
from pathlib import Path

import pytest
import typer
import yaml
from typer.testing import CliRunner

from capbench import InputError, simulate
from capbench.cli.fit import fit
from capbench.loadtest import plot
from capbench.loadtest.fitting import fit_arm
from capbench.scenario.loading import Changes, load_file

TABLE = "gpu,users,tps\na,1,5\na,2,10\na,4,15\na,8,15\nb,1,8\nb,2,16\nb,4,16\nb,8,16\n"
ARGUMENTS = ["t.csv", "--arm-column=gpu", "--plays-column=users", "--reward-column=tps"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TABLE)


def run(*flags, output="s.yaml"):
    app = typer.Typer()
    app.command()(fit)
    result = CliRunner().invoke(app, [*ARGUMENTS, "-o", output, *flags], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


def written():
    return load_file(Path("s.yaml"), Changes())


def test_it_prints_the_fits_and_writes_a_scenario_that_runs_without_the_table():
    result = run()
    assert [line.split() for line in result.stdout.splitlines()[:3]] == [
        ["arm", "capacity", "utility", "R²"],
        ["a", "3", "5.000", "1.000"],
        ["b", "2", "8.000", "1.000"],
    ]
    assert "warning" not in result.stderr
    assert Path("s.png").read_bytes().startswith(b"\x89PNG")
    Path("t.csv").unlink()

    scenario = written()
    instance = scenario.settings[0].family.instance(0)
    assert instance.curves == {"a": {1: 5, 2: 10, 4: 15, 8: 15}, "b": {1: 8, 2: 16, 4: 16, 8: 16}}
    assert (instance.plays, instance.cost, instance.sigma) == (6, 0, 0.631)
    regrets = {
        c.label: simulate(c.code.name, instance, horizon=10, seed=0, params=c.plugin.given).regret
        for c in scenario.contenders
    }
    assert list(regrets) == ["curve-ts", "cap-ts", "pc-capul", "uniform", "fixed-at-fit"]
    assert regrets["fixed-at-fit"] == 25  # (3, 2) gives 28.5 a round, and (4, 2) gives 31


def test_every_assumed_value_is_stated_on_the_terminal_and_in_the_file():
    printed, text = run("--set", "cost=0.5").stdout, Path("s.yaml").read_text("utf-8")
    for output in (printed, text):
        lines = {line.split(":")[0].strip(): line for line in output.splitlines()}
        assert all("assumed" in lines[key] for key in ("horizon", "seeds", "plays", "sigma"))
        assert "given with --set" in lines["cost"]


def test_the_capacity_model_comes_with_a_warning():
    assert "rank differently" in run("--model", "capacity").stderr
    assert "rank differently" in Path("s.yaml").read_text("utf-8")
    instance = written().settings[0].family.instance(0)
    assert (instance.capacity, instance.utility) == ((3, 2), (5, 8))


def test_set_replaces_values_and_the_fixed_baseline_keeps_within_the_plays():
    values = ["plays=4", "horizon=50", "seeds=3..5", "name=1e3", "sweep.sigma=[1e-7, 2]"]
    assert "do not cover" in run(*(f"--set={value}" for value in values)).stderr
    scenario = written()
    assert (scenario.name, list(scenario.seeds)) == ("1e3", [3, 4, 5])
    found = [(s.horizon, s.family.plays, s.family.sigma) for s in scenario.settings]
    assert found == [(50, 4, 1e-7), (50, 4, 2)]
    assert scenario.contenders[-1].plugin.given == {"allocation": [2, 2]}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=sigma=-1"], "--set instance.sigma: must be at least 0"),
        (["--set=sigm=1"], "Did you mean 'sigma'"),
        (["--set=arms=3"], "the arms come from the load test"),
        (["--set=cost=1", "--set=sweep.cost=[2, 3]"], "set the same value"),
        (["--arm-column=users"], "name one column twice"),
        (["-o", "t.csv"], "must end in .yaml or .yml"),
        (["-o", "t.csv/s.yaml"], "cannot be written"),
    ],
)
def test_bad_input_writes_nothing(flags, message):
    with pytest.raises(InputError, match=message):
        run(*flags)
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


@pytest.mark.parametrize("name", ["s.yaml", "s.png"])
def test_a_file_is_replaced_only_by_force(name):
    Path(name).write_bytes(b"mine")
    with pytest.raises(InputError, match=f"{name}: exists"):
        run()
    assert sorted(path.name for path in Path().iterdir()) == [name, "t.csv"]
    assert Path(name).read_bytes() == b"mine"
    run("--force")
    assert Path(name).read_bytes() != b"mine"
    run()  # the same content again loses nothing


def test_not_even_force_replaces_the_load_test():
    Path("s.yaml").symlink_to("t.csv")
    with pytest.raises(InputError, match="is the load test itself"):
        run("--force")
    assert Path("t.csv").read_text() == TABLE


@pytest.mark.parametrize("model", ["curves", "capacity"])
def test_names_stay_text(model):
    names = ["no", "null", "1e3", "010", "a: b # c", "<script>", "[bold]", "a_b & 50% $x$", "策略"]
    names += [r"$\frac$", '"it\'s" \\', "two\nseeds: 3", "bell\a\x1b[2J"]
    with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["gpu", "users", "tps"], *([name, 2, 5] for name in names)])
    result = run("--model", model)
    names = {name.replace("\n", " ") for name in names}
    for name in names:
        assert name.replace("\a\x1b", r"\x07\x1b") + " " in result.stdout
    assert "\x1b" not in result.output
    family = written().settings[0].family
    assert (family.arms, len(written().seeds)) == (len(names), 20)
    if model == "curves":
        assert set(family.curves) == names
        assert set(yaml.safe_load(Path("s.yaml").read_bytes())["instance"]["curves"]) == names


def test_the_plot_shows_every_measurement_against_the_fit():
    arm = fit_arm("a", {1: [4, 6], 2: [10], 4: [15], 8: [15]})
    measured, _, fitted = plot.plot_fits([arm], "users", "tps").axes[0].lines
    assert measured.get_xydata().tolist() == [[1, 4], [1, 6], [2, 10], [4, 15], [8, 15]]
    plays, rewards = fitted.get_data()
    assert list(rewards) == pytest.approx([5 * min(a, 3) for a in plays])


def test_of_too_many_arms_the_plot_shows_the_worst_fit(monkeypatch):
    monkeypatch.setattr(plot, "MOST_PANELS", 1)
    arms = [fit_arm("good", {1: [5], 2: [10], 4: [10]}), fit_arm("bad", {1: [5], 2: [9], 4: [1]})]
    (panel,) = plot.plot_fits(arms, "users", "tps").axes
    assert panel.get_title().startswith("bad")


def test_the_command_needs_neither_ray_nor_mlflow():
    code = """
import atexit, sys
from capbench.cli import main
atexit.register(lambda: print("loaded:", {"ray", "mlflow"} & set(sys.modules)))
main()
"""
    command = [sys.executable, "-c", code, "fit", *ARGUMENTS, "-o", "s.yaml"]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=True)
    assert done.stdout.endswith("loaded: set()\n")
