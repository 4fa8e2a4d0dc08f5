"""A board's pages in MLflow."""

import pytest

from commands import QUICK, all_runs, mlflow_client, scenario

pytestmark = pytest.mark.usefixtures("store")


def row_run_ids():
    with mlflow_client() as client:
        return [run.info.run_id for run in all_runs(client, "row")]


def descriptions_by_experiment():
    with mlflow_client() as client:
        experiments = client.search_experiments(filter_string="name LIKE 'tiny%'")
    return {item.experiment_id: item.tags["mlflow.note.content"] for item in experiments}


def test_publishing_again_changes_nothing_and_keeps_peoples_own_words(cli):
    cli("run", scenario(), *QUICK)
    rows = row_run_ids()
    with mlflow_client() as client:
        for experiment, text in descriptions_by_experiment().items():
            client.set_experiment_tag(experiment, "mlflow.note.content", f"Before.\n{text}\nAfter.")
    cli("run", "tiny.yaml", *QUICK)
    assert row_run_ids() == rows
    descriptions = descriptions_by_experiment()
    assert len(rows) == len(descriptions) == 2
    for text in descriptions.values():
        assert text.endswith("Before.\n\nAfter.")
        assert text.count("|place") == 1
