import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from capbench import InputError, simulate
from capbench.cli import app
from capbench.scenario.loading import Overrides, load_file
from capbench_serving.loadtest import plot
from capbench_serving.loadtest.fitting import fit_arm

TABLE = "gpu,users,tps\na,1,5\na,2,10\na,4,15\na,8,15\nb,1,8\nb,2,16\nb,4,16\nb,8,16\n"
ARGUMENTS = ["t.csv", "--arm-column=gpu", "--plays-column=users", "--reward-column=tps"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TABLE)


def run(*flags, output="s.yaml"):
    result = CliRunner().invoke(
        app,
        ["fit", *ARGUMENTS, *([] if "-o" in flags else ["-o", output]), *flags],
        catch_exceptions=False,
    )
    assert result.exit_code == 0, result.stderr
    return result


def written():
    return load_file(Path("s.yaml"), Overrides())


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
        for c in scenario.policies
    }
    learners = ["curve-ts", "adaptive-curve-ts", "cap-ts", "pc-capul"]
    assert list(regrets) == [*learners, "uniform", "fixed-at-fit", "best-split"]
    assert regrets["best-split"] == 0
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
    found = [(s.horizon, s.family.plays, s.family.shared["sigma"]) for s in scenario.settings]
    assert found == [(50, 4, 1e-7), (50, 4, 2)]
    assert scenario.policies[-2].plugin.given == {"allocation": [2, 2]}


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
        assert set(family.shared["curves"]) == names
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


TIMED = """gpu,users,tps,ms
a,1,10,100
a,5,50,100
a,15,70,300
b,1,8,150
b,9,40,950
slow,2,99,215000
"""


def printed_split(result):
    lines = result.stdout.split("The best split of ")[1].splitlines()
    return [lines[0], *(" ".join(line.split()) for line in lines[1:])]


def test_the_best_split_meets_the_target():
    # a's latency is 250 at 12.5 users, and b's at 2.
    Path("t.csv").write_text(TIMED)
    result = run("--latency-column=ms", "--latency-target=250", "--set=plays=20")
    assert printed_split(result) == [
        "20 users with ms at most 250:",
        "arm users tps ms",
        "a 12 64.00 240.00",
        "b 2 12.00 250.00",
        "slow 0 0 -",
        "total 14 76.00",
        "6 of the users cannot be placed: on any arm they would miss the target or add no "
        "throughput.",
        "For a proxy's limits, and what they gain, give --users N or --rate R.",
    ]
    assert "'slow': misses the latency target at every load" in result.stderr
    scenario = written()
    assert scenario.settings[0].family.instance(0).curves == {
        "a": {1: 10, 5: 50, 12: 64, 13: 0, 15: 0},
        "b": {1: 8, 2: 12, 3: 0, 9: 0},
        "slow": {2: 0},
    }
    assert scenario.policies[-1].plugin.given == {"allocation": [12, 2, 0]}


def test_without_a_target_the_latency_is_shown_and_guesses_are_named():
    Path("t.csv").write_text(TIMED)
    result = run("--latency-column=ms", "--set=plays=40")
    assert printed_split(result)[2:5] == [
        "a 15 70.00 300.00",
        "b 9 40.00 950.00",
        "slow 2 99.00 215000.00",
    ]
    assert "stops at the highest load measured on 'a', 'b', 'slow'" in result.stderr
    assert "below the lowest load measured on 'slow'" in run("--set=plays=1", "--force").stderr


@given(
    latency=st.dictionaries(st.integers(1, 30), st.integers(1, 9), min_size=1, max_size=5),
    target=st.integers(1, 9),
)
def test_a_load_earns_only_if_it_meets_the_target(latency, target):
    loads = sorted(latency)
    arm = fit_arm("a", {n: [n**0.5] for n in loads}, {n: [latency[n]] for n in loads}, target)
    for n in range(1, 300):
        took = np.interp(n, loads, [latency[n] for n in loads]) * max(n / loads[-1], 1)
        expected = np.interp(n, [0, *loads], np.sqrt([0, *loads])) * (took < target + 1e-9)
        assert np.interp(n, [0, *arm.earned], [0, *arm.earned.values()]) == pytest.approx(expected)


def test_the_plot_shades_the_loads_that_miss_the_target():
    arm = fit_arm("a", {1: [10], 5: [50], 15: [70]}, {1: [100], 5: [100], 15: [300]}, 250)
    figure = plot.plot_fits([arm], "users", "tps", "ms")
    assert [span.get_x() for span in figure.axes[0].patches] == [12.5]
    assert figure.axes[0].get_title().endswith("meets the target up to 12")
    assert figure.legends[0].texts[-1].get_text() == "ms above 250"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--latency-target=5"], "needs --latency-column for t.csv. It has 'ms'"),
        (
            ["--latency-column=ms", "--latency-target=0.25"],
            "the least ms is 100. The target is in",
        ),
        (["--latency-column=ms", "--latency-target=nan"], "must be a number above 0"),
        (["--latency-column=gpu"], "'a' is not a number"),
        (
            ["--latency-column=ms", "--latency-target=250", "--model=capacity"],
            "needs --model curves",
        ),
    ],
)
def test_a_target_that_cannot_be_used(flags, message):
    Path("t.csv").write_text(TIMED)
    with pytest.raises(InputError, match=message):
        run(*flags)


def test_without_an_output_it_only_prints(cli):
    assert "The best split of 6 users" in cli("fit", *ARGUMENTS).out
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_the_best_split_is_after_the_cost():
    assert printed_split(run("--set=cost=3"))[2:4] == ["a 2 10.00", "b 2 16.00"]


def test_a_limit_stays_at_the_last_load_without_errors():
    # Its throughput counts the refusals, which would draw all users to it.
    Path("t.csv").write_text(
        "gpu,users,tps,bad\na,2,7,0\na,4,13,0\na,8,900,97\nb,4,9,0\nb,16,12,1\n"
    )
    result = run("--error-column=bad", "--max-errors=1", "--set=plays=20")
    assert printed_split(result)[2:4] == ["a 4 13.00", "b 16 12.00"]
    assert "has errors at a load of 8, so it gets at most 4" in result.stderr
