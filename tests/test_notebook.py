"""capbench in a real Jupyter kernel."""

import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import capbench
from commands import QUICK, ROOT, all_runs, mlflow_client, numbers, write

pytestmark = pytest.mark.usefixtures("store")


def outputs_of(notebook):
    NotebookClient(notebook, timeout=900, kernel_name="python3").execute()
    return {"".join(cell.source): cell.outputs for cell in notebook.cells if "outputs" in cell}


@pytest.mark.slow
def test_the_example_runs_shows_its_results_and_reproduces(cli, monkeypatch, empty_store):
    monkeypatch.setenv("JPY_SESSION_NAME", "/somewhere/study.ipynb")
    outputs = outputs_of(nbformat.read(ROOT / "examples/study.ipynb", 4))
    every = [output for own in outputs.values() for output in own]
    said = "".join(output.get("text", "") for output in every)
    assert "\rtrials " in said and "\rcandidates " in said
    assert not any(word in str(every) for word in ("ipywidgets", "NoneNone", "Warning"))
    assert "image/png" in outputs["results.plot()"][0].data
    tables = [o.data["text/html"] for o in every if "text/html" in o.get("data", {})]
    assert "95% interval" in tables[0] and ">Measure (tuned)<" in tables[1]
    with mlflow_client() as client:
        commands = {run.data.tags["provenance.command"] for run in all_runs(client, "request")}
    assert commands == {"# run in the notebook study.ipynb"}

    shown = capbench.load().trials
    monkeypatch.chdir("report"), shutil.copytree(empty_store, "capbench-results")
    cli("run", "reproduce", *QUICK)
    assert numbers(capbench.load().trials) == numbers(shown)


CELLS = [
    "import math, numpy as np, capbench\nfrom base import Base\nTOKEN = 'no part of it'",
    "STEPS, LEVELS = np.array([0, 1]), {'low': 1}\ndef half(n):\n    return math.ceil(n / 2)",
    """class Mine(Base):
    def select(self):
        TOKEN = half(self.problem.plays // self.problem.arms)
        return [TOKEN + LEVELS['low'] - self.rng.choice(STEPS)] * self.problem.arms""",
    "class Heir(Mine):\n    pass",
    "r = capbench.run('quickstart', policies=[Heir], only=True, seeds=2, backend='local')",
]


@pytest.mark.slow
def test_a_cells_class_is_stored_with_all_that_it_uses(store):
    write("base.py", "import capbench\nclass Base(capbench.Policy):\n    def update(*_): pass")
    outputs_of(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS))))
    Path("base.py").unlink()
    results = capbench.load()
    assert results.replay("Heir", seed=1).regret == results.trials["regret"][1]
    assert not [path for path in store.rglob("*.py") if "no part of it" in path.read_text()]
