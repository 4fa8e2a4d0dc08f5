"""From results to a paper: ablations, figures, tables, names for print and anonymous reports."""

import getpass
import re
import shutil
import socket
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text

import capbench
import made_up
from capbench_tracking.boards.statistics import log_interval
from capbench_tracking.formats.sheets import column_format
from capbench_tracking.plots.line_styles import line_styles
from commands import QUICK, ROOT, contents, needed, plugin, scenario, write

pytestmark = pytest.mark.usefixtures("store")
KNOBS = """
    import capbench

    class Knobs(capbench.Policy):
        def __init__(self, problem, rng, *, first: int = 1, second: int = 1):
            super().__init__(problem, rng)
            self.action = [first, second]
        def select(self):
            return self.action
        def update(self, action, reward):
            pass
"""
STUDY = r"""
    horizon: 50
    seeds: 3
    instance: {capacity: [3, 2], utility: {uniform: [1, 2]}, plays: 12, sigma: 1}
    sweep: {cost: [0.1, 0.5]}
    print: {cost: $\eta$, second: $\beta_2$}
    policies:
      - {name: knobs.py, print: 'Ours, \$5', tune: {first: {integers: [1, 4]}, second: {integers: [1, 3]}}}
      - {from: Knobs, label: No second, params: {second: 0}, print: '$\beta_2=0$', style: {color: red}}
      - {from: Knobs, label: More, sweep: {second: [5]}}
      - {name: uniform, label: $x$}
"""  # noqa: E501


@pytest.fixture
def study():
    write("knobs.py", KNOBS)
    return write("study.yaml", STUDY)


def parameters(results):
    rows = results.trials.dropna(subset="params.first").set_index("policy")
    return {name: tuple(row) for name, row in rows[["params.first", "params.second"]].iterrows()}


@pytest.mark.parametrize("flags", [[], ["--per-setting"]])
def test_ablations_follow_the_winner_and_rows_show_their_values(cli, study, flags):
    said = cli("tune", study, "--budget", 12, "--tuning-seeds", 1, "-o", "t.yaml", *flags, *QUICK)
    wanted = {"Knobs (tuned)": (3, 2), "No second": (3, 0), "More(second=5)": (3, 5)}
    assert parameters(capbench.load()) == wanted
    assert "Knobs (tuned) runs with first=3, second=2." in said.out
    assert "No second runs with first=3, second=0." in said.out
    assert "Nothing to simulate" in cli("run", "t.yaml", *QUICK).err
    write("t.yaml", Path("t.yaml").read_text().replace("first: 3", "first: 4"))
    cli("run", "t.yaml", "--only", "--policy", "No second", *QUICK)
    assert parameters(capbench.load(latest=True)) == {"No second": (4, 0)}


def test_an_ablation_may_be_another_class(cli):
    write("knobs.py", KNOBS)
    write("less.py", "from knobs import Knobs\nclass Less(Knobs):\n    select = lambda s: [0, 0]")
    start = STUDY.partition("policies")[0]
    rows = '[{name: "knobs.py(first=3)", label: A}, {from: A, name: less.py}]'
    cli("run", write("s.yaml", f"{start}policies: {rows}"), *QUICK)
    results = capbench.load()
    assert parameters(results) == {"A": (3, 1), "Less": (3, 1)}
    assert results.trials.query("policy == 'Less'")["value"].abs().max() < 1e-9


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("{from: orc}", "from: no entry above this one has the label 'orc'. Did you mean 'orch'"),
        ("{from: orch, params: {delt: 1}}", "params.delt: is not a parameter"),
        ("{from: orch, tune: {}}", "tune: cannot stand beside `from`"),
        ("{name: uniform, print: $a}", "print: has a $ that is not closed"),
        (r"{name: uniform, print: '$\input{x}$'}", r"print: $\input{x}$ cannot be drawn"),
        ("{name: uniform, style: {colour: red}}", "Did you mean 'color'"),
        ("{name: uniform, style: {color: 7}}", "color must be a colour"),
    ],
)
def test_mistakes_name_their_key(cli, item, cause):
    said = cli("validate", scenario(f"[orch, {item}]"), status=2).err
    assert "tiny.yaml:10: policies[1]." in said and cause in said


@given(st.lists(st.sets(st.text("abcdef", max_size=3), max_size=16), min_size=1, max_size=3))
def test_the_rows_of_a_figure_differ_in_grey(groups):
    styles = line_styles(groups)
    for group in groups:
        assert len({(styles[n]["linestyle"], styles[n]["marker"]) for n in group}) == len(group)
    few = sorted(groups[0])[:10]
    for key in ("color", "linestyle", "marker"):
        assert len({style[key] for style in line_styles([few]).values()}) == len(few)


def test_a_figure_has_the_rows_names_styles_scales_and_size_asked_for(cli, study):
    results = capbench.run(study, backend="local", trial_runs=False)
    order = ["$x$", "No second", "More(second=5)", "Knobs"]
    figure = results.plot(setting="cost=0.5", policies=order, yscale="linear", width=3.25)
    figure.savefig("own.pdf")
    (axes,), (legend,) = figure.axes, figure.legends
    names = [r"\$x\$", r"$\beta_2=0$", r"More ($\beta_2$ = 5)", r"Ours, \$5"]
    assert [text.get_text() for text in legend.get_texts()] == names
    assert (axes.get_title(), axes.get_xscale(), axes.get_yscale()) == (
        r"$\eta$ = 0.5",
        "log",
        "linear",
    )
    assert legend.get_lines()[1].get_color() == "#FF0000" and figure.get_size_inches()[0] == 3.25
    assert {text.get_fontsize() for text in figure.findobj(Text) if text.get_text()} == {9}
    assert (
        b"/FontFile2" in Path("own.pdf").read_bytes()
        and b"/Type3" not in Path("own.pdf").read_bytes()
    )

    axes.set_xscale("linear")
    figure.savefig("own.pdf")
    for line in axes.lines:  # one marker in each quarter of 50 rounds
        assert np.diff(line.get_xdata()[line.get_markevery()]) == pytest.approx([13] * 3, abs=3)

    alone = results.plot("regret-by-cost", policies="Knobs", labels={"Knobs": "A", "cost": "c"})
    (own,), before = alone.legends[0].get_lines(), legend.get_lines()[3]
    assert (own.get_color(), own.get_marker()) == (before.get_color(), before.get_marker())
    assert (alone.legends[0].get_texts()[0].get_text(), alone.axes[0].get_xlabel()) == ("A", "c")
    assert (
        "Did you mean 'Knobs'"
        in cli("plot", "study", "--policy", "knob", "-o", "f.pdf", status=2).err
    )
    assert "needs a width" in cli("plot", "study", "--font-size", 8, "-o", "f.pdf", status=2).err


def test_a_band_on_a_logarithmic_axis_stays_off_the_floor():
    low, high = log_interval(np.array([10.0, 0.0]), np.array([20.0, 0.0]))
    assert [*low, *high] == pytest.approx([10 / np.e**2, 0, 10 * np.e**2, 0])


@pytest.mark.parametrize(
    ("estimates", "cells"),
    [
        ([(21.34, 8.27), (130.9, 41)], ["21", "131"]),
        ([(21.34, 8.27), (5.123, 0.27)], ["21.34", "5.12"]),
        ([(1234.56, 0.5), (-0.01, 1e-15)], ["1,234.6", "0.0"]),
        ([(0.5, None), (20, None)], ["0.500", "20.000"]),
    ],
)
def test_a_column_is_rounded_by_its_narrowest_interval(estimates, cells):
    assert [column_format(estimates)(mean) for mean, _ in estimates] == cells


def test_a_latex_table_is_a_float_in_the_order_given(cli):
    made_up.put({"default": {"a": [1, 2, 3, 4], "b": [100, 120, 140, 160]}})
    flags = "--matrix", "--format", "latex", "--policy", "b", "--policy", "a"
    table = cli("leaderboard", *flags, "--caption", "Own $T$.").out
    assert all(p in table for p in (r"\begin{table}", r"\caption{Own $T$.}", r"\label{tab:s}"))
    # Half an interval is 3.182 standard errors, of 12.91 and of 0.6455.
    rows = re.findall(r"(?m)^(\w) & \D*([\d.]+)\D+(?:4\})?([\d.]+)", table)
    assert rows == [("b", "130.0", "41.1"), ("a", "2.5", "2.1")]


def test_latex_has_the_names_for_print(cli, study):
    cli("run", study, *QUICK)
    table = cli("leaderboard", "--matrix", "--format", "latex").out
    assert r"\multicolumn{2}{c}{$\eta$}" in table and "cost=" not in table
    assert all(f"\n{name} & " in table for name in (r"$\beta_2=0$", r"Ours, \$5", r"\$x\$"))


def test_a_replay_of_fifty_arms_has_a_heat_map(cli):
    cli(
        "run",
        write(
            "w.yaml", "{horizon: 9, seeds: 1, environment: 'players(arms=50)', policies: uniform}"
        ),
        *QUICK,
    )
    figure = capbench.load().replay("uniform", seed=0).plot()
    meshes = [np.shape(each.get_array()) for axes in figure.axes for each in axes.collections]
    assert (50, 9) in meshes


@pytest.mark.slow
def test_the_example_compiles_to_one_page(tmp_path):
    needed("pdflatex")
    shutil.copytree(ROOT / "examples/paper", ".", dirs_exist_ok=True)
    done = subprocess.run(["sh", "make.sh", *QUICK], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not re.search("Overfull|undefined", Path("paper.log").read_text())
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], text=True)
    assert text.count("\f") == 1 and text.count("PC-CapUL") == 4  # a row, a note and two legends
    assert all(part in text for part in ("Table 1:", "Figure 1:", "Figure 2:"))
    fonts = subprocess.check_output(["pdffonts", "paper.pdf"], text=True).splitlines()[2:]
    assert fonts and all(font.split()[-5] == "yes" and "Type 3" not in font for font in fonts)


def every_byte(folder):
    """With the compressed streams of PDFs unpacked."""
    found = b"".join(str(path).encode() + path.read_bytes() for path in contents(folder))
    streams = re.findall(rb"(?s)stream\n(x.*?)endstream", found)
    return (found + b"".join(zlib.decompressobj().decompress(s) for s in streams)).lower()


@pytest.mark.slow
def test_an_anonymous_report_names_nobody_and_reproduces(cli, tmp_path, empty_store, monkeypatch):
    monkeypatch.setenv("LOGNAME", "qloginxy")
    monkeypatch.setenv("CAPBENCH_OWNER", "tester-of-it")
    git = ["init -q", "config user.name Zyxavier", "config user.email zyxavier@lab.test"]
    git += ["remote add origin https://forge.test/zyxlab/hidden/", "commit -q --allow-empty -m m"]
    for command in git:
        subprocess.run(["git", *command.split()], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "--short", "HEAD"], text=True).strip()
    write("secret folder/w.txt", "2")
    path = plugin("secret folder/mine.py", top="from pathlib import Path", init="self.level = 2")
    write(path, path.read_text().replace("level: int = 1", "level: Path | None = None"))
    plugin(
        "fails.py",
        name="Fails",
        select="import getpass; open(f'{os.getcwd()}/{getpass.getuser()}')",
    )
    weights = {"level": str(tmp_path / "secret folder/w.txt")}
    rows = [{"name": str(tmp_path / path), "label": "QloginxyUCB", "params": weights}, "fails.py"]
    rows += [{"name": "orch", "label": "Zyxavier"}, {"name": "etc-ucb", "label": "zyxlab"}]
    about = f"description: By Zyxavier on {socket.gethostname()}, in zyxlab/hidden at {commit}\n"
    file = scenario(yaml.dump(rows, default_flow_style=True, width=999), about)
    cli("run", tmp_path / file, *QUICK, status=1)
    monkeypatch.setenv("CAPBENCH_OWNER", "colleague")
    cli("run", file, "--only", "--policy", "uniform as QloginxyUCB", *QUICK)
    before = capbench.load().trials

    secrets = [
        getpass.getuser(),
        "tester-of-it",
        "colleague",
        "zyxavier",
        "zyxlab",
        commit,
        "secret folder",
    ]
    host = socket.gethostname()  # a short one would turn up in the pictures by chance
    secrets += [
        host if len(host) > 7 else f"on {host}, ",
        str(tmp_path.parent),
        str(Path.home()),
        str(ROOT),
    ]
    secrets = {word.lower().encode() for word in secrets} - {b"localhost"}
    cli("report", "-o", "out")
    assert len({word for word in secrets if word in every_byte("out")}) >= 8
    assert "warning" not in cli("report", "--anonymous", "-o", "out").err
    found = every_byte("out")
    assert not {word for word in secrets if word in found}

    with monkeypatch.context() as elsewhere:
        shutil.copytree(empty_store, shutil.copytree("out", "empty") + "/capbench-results")
        elsewhere.chdir("empty")
        cli("run", "reproduce", *QUICK, status=1)
        after = capbench.load().trials
    assert (
        sorted(after["regret"].dropna()) == sorted(before["regret"].dropna()) and len(after) == 20
    )

    plugin("fails.py", name="Fails", top="# Copyright Zyxavier")
    cli("run", file, *QUICK)
    said = cli("report", "--anonymous", "-o", "out").err
    assert "source/fails.py:4 still holds 'Zyxavier'" in said
