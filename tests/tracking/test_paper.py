"""From results to a paper: ablations, figures, tables and names for print."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text

import capbench
from commands import QUICK, ROOT, needed, scenario, write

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
    tuned = cli("tune", study, "--budget", 12, "--tuning-seeds", 1, "-o", "t.yaml", *flags, *QUICK)
    wanted = {"Knobs (tuned)": (3, 2), "No second": (3, 0), "More(second=5)": (3, 5)}
    assert parameters(capbench.load()) == wanted
    assert "Knobs (tuned) runs with first=3, second=2." in tuned.out
    assert "No second runs with first=3, second=0." in tuned.out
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
    error = cli("validate", scenario(f"[orch, {item}]"), status=2).err
    assert "tiny.yaml:10: policies[1]." in error
    assert cause in error


def test_a_figure_has_the_rows_names_styles_scales_and_size_asked_for(cli, study):
    results = capbench.run(study, backend="local", trial_runs=False)
    order = ["$x$", "No second", "More(second=5)", "Knobs"]
    figure = results.plot(setting="cost=0.5", policies=order, yscale="linear", width=3.25)
    figure.savefig("figure.pdf")
    (axes,) = figure.axes
    (legend,) = figure.legends
    names = [r"\$x\$", r"$\beta_2=0$", r"More ($\beta_2$ = 5)", r"Ours, \$5"]
    assert [text.get_text() for text in legend.get_texts()] == names
    assert axes.get_title() == r"$\eta$ = 0.5"
    assert axes.get_xscale() == "log"
    assert axes.get_yscale() == "linear"
    assert legend.get_lines()[1].get_color() == "#FF0000"
    assert figure.get_size_inches()[0] == 3.25
    assert {text.get_fontsize() for text in figure.findobj(Text) if text.get_text()} == {9}
    pdf = Path("figure.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf

    axes.set_xscale("linear")
    figure.savefig("figure.pdf")
    for line in axes.lines:  # one marker in each quarter of 50 rounds
        assert np.diff(line.get_xdata()[line.get_markevery()]) == pytest.approx([13] * 3, abs=3)

    alone = results.plot("regret-by-cost", policies="Knobs", labels={"Knobs": "A", "cost": "c"})
    (line_alone,) = alone.legends[0].get_lines()
    line_among_others = legend.get_lines()[3]
    assert line_alone.get_color() == line_among_others.get_color()
    assert line_alone.get_marker() == line_among_others.get_marker()
    assert alone.legends[0].get_texts()[0].get_text() == "A"
    assert alone.axes[0].get_xlabel() == "c"
    misspelt = cli("plot", "study", "--policy", "knob", "-o", "f.pdf", status=2)
    assert "Did you mean 'Knobs'" in misspelt.err
    assert "needs a width" in cli("plot", "study", "--font-size", 8, "-o", "f.pdf", status=2).err


def test_latex_has_the_names_for_print(cli, study):
    cli("run", study, *QUICK)
    table = cli("leaderboard", "--matrix", "--format", "latex").out
    assert r"\multicolumn{2}{c}{$\eta$}" in table
    assert "cost=" not in table
    assert all(f"\n{name} & " in table for name in (r"$\beta_2=0$", r"Ours, \$5", r"\$x\$"))


@pytest.mark.slow
def test_the_example_compiles_to_one_page(tmp_path):
    needed("pdflatex")
    shutil.copytree(ROOT / "examples/paper", ".", dirs_exist_ok=True)
    done = subprocess.run(["sh", "make.sh", *QUICK], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not re.search("Overfull|undefined", Path("paper.log").read_text())
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], text=True)
    assert text.count("\f") == 1
    assert text.count("PC-CapUL") == 4  # a row, a note and two legends
    assert all(part in text for part in ("Table 1:", "Figure 1:", "Figure 2:"))
    fonts = subprocess.check_output(["pdffonts", "paper.pdf"], text=True).splitlines()[2:]
    assert fonts
    assert all(font.split()[-5] == "yes" and "Type 3" not in font for font in fonts)
