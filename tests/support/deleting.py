"""Deleting in MLflow during a run, which each kind of store must notice."""

import capbench
from capbench.runs.writer import Writer
from commands import QUICK, mlflow_client, scenario


def check_a_deletion_stops_a_run(cli, monkeypatch, uri, deleted):
    """Delete the `experiment`, an `entry` or the `request` once the first batch is stored."""
    command = ["run", scenario("[uniform, orch]"), *QUICK, "--tracking-uri", uri]
    add = Writer.add
    restorations = []

    def add_and_delete(writer, *arguments):
        add(writer, *arguments)
        if restorations:
            return
        if deleted == "experiment":
            client.delete_experiment(writer.experiment.id)
            restorations.append(lambda: client.restore_experiment(writer.experiment.id))
        else:
            (run,) = writer.experiment.runs({"capbench.kind": deleted})
            client.delete_run(run.id)
            restorations.append(lambda: client.restore_run(run.id))

    with mlflow_client(uri) as client, monkeypatch.context() as patch:
        patch.setattr(Writer, "add", add_and_delete)
        stopped = cli(*command, status=1)
        assert "was deleted in MLflow while this command was using it" in stopped.err
        assert stopped.out == ""
        restorations[0]()
    assert "Running 8 trials" not in cli(*command).err
    assert len(capbench.load(tracking_uri=uri).trials) == 8
