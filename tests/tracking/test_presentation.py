"""Every format and page, made from one run whose labels, description and error are awkward."""

import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from matplotlib.text import Text
from playwright.sync_api import sync_playwright

import capbench
from capbench_tracking.plots.figures import file_name, rendered
from capbench_tracking.plots.style import line_styles
from commands import TINY, Program, all_runs, mlflow_client, plugin, until, write

LABELS = ["ucb(c=0.5,a=1)", "<script>alert(1)</script>", "=1+1", "a_b & 50% $x$", "[bold]", "it's"]
LABELS += ["../x", "策略", "_a|b\\ #{~^} *é*"]
NASTY = " ".join(LABELS)


def needed(program):
    path = shutil.which(program)
    if path is None and not os.environ.get("CI"):
        pytest.skip(f"{program} is not installed")
    assert path
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory, empty_store):
    folder = tmp_path_factory.mktemp("awkward")
    shutil.copytree(empty_store, folder / "results")
    plugin(folder / "fails.py", select=f"raise ValueError({NASTY + chr(27) + '[2J'!r})")
    # One more play is better each time, so the rank order is the reverse of the list.
    policies = [
        {"name": "fixed", "label": label, "params": {"allocation": [plays, 0]}}
        for plays, label in enumerate(LABELS)
    ]
    more = {
        "name": "../it's <b>策略",
        "description": NASTY,
        "instance": {"curves": {"=A1": {20: 40}, "$b_": {1: 1}}, "plays": 20, "sigma": 1},
        "sweep": {"cost": [0, 0.5]},
        "policies": [*policies, "fails.py"],
    }
    keys = "".join(f"{key}: {json.dumps(value)}\n" for key, value in more.items())
    path = write(folder / "s.yaml", TINY.partition("instance")[0] + keys)
    capbench.run(path, backend="local", trial_runs=False, tracking_uri=folder / "results")
    return folder


@pytest.fixture(autouse=True)
def _in_that_store(folder, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/results/mlflow.db")


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    flags.append("--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=needed("chromium"), args=flags)


def test_the_terminal(cli):
    table = cli("leaderboard").out
    assert all(f" {label} " in table for label in LABELS)
    assert NASTY in table and "\x1b" not in table


def test_csv_json_and_mlflow(cli):
    assert [row["policy"] for row in cli("leaderboard", "--format", "json").json()[:9]] == LABELS[
        ::-1
    ]
    rows = csv.DictReader(io.StringIO(cli("leaderboard", "--format", "csv").out))
    assert [row["policy"] for row in rows][:9] == [re.sub("^=", "'=", s) for s in LABELS[::-1]]
    with mlflow_client(os.environ["MLFLOW_TRACKING_URI"]) as client:
        assert {run.info.run_name for run in all_runs(client, "entry")} == {*LABELS, "Mine"}
    for label in LABELS:
        assert set(capbench.load(policies=label).trials["policy"]) == {label}


def test_markdown(cli):
    tokens = (
        MarkdownIt("commonmark")
        .enable("table")
        .parse(cli("leaderboard", "--format", "markdown").out)
    )
    inline = [token.children for token in tokens if token.children]
    assert {child.type for children in inline for child in children} == {"text"}
    assert set(LABELS) <= {children[0].content for children in inline}


def test_latex_compiles_with_booktabs(cli):
    tables = cli("leaderboard", "--format", "latex").out
    tables += cli("compare", "=1+1", "策略", "--format", "latex").out
    start = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    Path("t.tex").write_text(f"{start}\n{tables}\\end{{document}}\n")
    command = [needed("pdflatex"), "-halt-on-error", "-interaction=nonstopmode", "t.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout
    text = subprocess.check_output([needed("pdftotext"), "t.pdf", "-"], text=True)
    assert all(
        part in text for part in ("<script>alert(1)</script>", "& 50% $x$", "[bold]", "=1+1")
    )


@pytest.mark.parametrize(("table", "rows"), [("trials", 80), ("rounds", 72 * 60), ("arms", 72 * 2)])
def test_export_gives_every_table_in_every_format(cli, table, rows):
    readers = {"csv": pd.read_csv, "json": pd.read_json, "parquet": pd.read_parquet}
    frames = []
    for form, read in readers.items():
        cli("export", "--table", table, "--format", form, "-o", f"out.{form}")
        frames.append(read(f"out.{form}"))
    assert [frame.shape for frame in frames] == [(rows, len(frames[0].columns))] * 3
    assert {"instance.cost", "params.allocation", "seed"} <= set(frames[0])
    number = "best_plays" if table == "arms" else "regret"
    assert [frame[number].sum() for frame in frames] == pytest.approx([frames[2][number].sum()] * 3)
    assert cli("export", "--table", table).out == Path("out.csv").read_text()
    if table == "arms":
        assert (set(frames[2]["name"]), set(frames[0]["name"])) == ({"=A1", "$b_"}, {"'=A1", "$b_"})


@pytest.mark.filterwarnings("error")
def test_plots_show_text_as_it_is():
    results = capbench.load()
    for name, wanted in (
        ("regret", "a_b & 50% $x$"),
        ("regret-by-cost", LABELS[-1]),
        ("arms", "$b_"),
    ):
        figure = results.plot(name)
        assert rendered(figure, "png").startswith(b"\x89PNG")
        assert wanted.replace("$", r"\$") in {text.get_text() for text in figure.findobj(Text)}


def test_file_names_are_safe_and_distinct(folder):
    names = [*LABELS, "a/b", "a--b", "a b", "a-b", "..", ".", "x" * 200, "x" * 199]
    assert len({file_name(name) for name in names}) == len(names)
    assert all(re.fullmatch(r"\w[\w.-]{0,70}", file_name(name)) for name in names)
    assert sorted(os.listdir(folder)) == ["fails.py", "results", "s.yaml"]


def test_a_policy_keeps_its_style_and_no_two_look_alike_in_grey():
    names = ["cap-ts", "pc-capul", "pc-capul-old", "orch", "mp-se-sa", "uniform", *LABELS]
    styles = line_styles(names)
    assert len({(style["linestyle"], style["marker"]) for style in styles.values()}) == len(names)
    assert all(line_styles([name])[name] == styles[name] for name in names[:6])
    assert line_styles(["Mine", "orch"])["Mine"] == line_styles(["Mine", "cap-ts"])["Mine"]


def test_the_report_opens_offline_with_no_console_error(cli, browser):
    report = Path(cli("report", "-o", "out").out.strip()).resolve()
    stems = {path.stem for path in report.parent.glob("*.png")}
    assert len(stems) == 3 and stems == {path.stem for path in report.parent.glob("*.pdf")}
    page, trouble = browser.new_page(offline=True), []
    for event in ("console", "pageerror", "dialog", "requestfailed"):
        page.on(event, lambda found: trouble.append(found))
    page.goto(report.as_uri())
    assert (
        page.locator("section table").first.locator("td.text").all_inner_texts()[:9] == LABELS[::-1]
    )
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True] * 3
    assert page.locator("script").count() == 0
    text = page.inner_text("body")
    assert all(
        part in text for part in ("Overall", f"ValueError: {NASTY}", "capbench run ", "numba")
    )
    assert trouble == []


def test_the_link_from_ui_lands_on_a_ranked_table(browser):
    ui = Program("ui", "--no-browser")
    try:
        link = until(lambda: re.search(r"http://127\.0\.0\.1:\S+(?=\n)", ui.said))[0]
        listeners = [c for p in ui.family() for c in p.net_connections() if c.status == "LISTEN"]
        assert {listener.laddr.ip for listener in listeners} == {"127.0.0.1"}
        page = browser.new_page(viewport={"width": 1900, "height": 1000})
        page.goto(link)
        names = page.locator('.ag-row a[href*="/runs/"]')

        def shown():
            places = "links => links.map(a => [a.getBoundingClientRect().top, a.textContent])"
            return [name for _, name in sorted(names.evaluate_all(places))]

        until(lambda: len(shown()) == len(LABELS))
        assert shown() == LABELS[::-1]
        assert {"rank", "regret", "regret_high"} <= set(
            page.locator(".ag-header").inner_text().split()
        )
    finally:
        ui.process.send_signal(signal.SIGINT)
        ui.wait(130)
    until(lambda: not ui.family())
