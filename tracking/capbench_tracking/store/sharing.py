"""Two ways in which a shared server cannot take a run. Both are found before any trial."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from capbench_tracking.errors import Forbidden, StoreError
from capbench_tracking.store.experiment import Experiment
from capbench_tracking.store.private_api import server_sees_files
from capbench_tracking.store.runs import KIND, Run
from capbench_tracking.store.values import NewRun


@contextmanager
def writing_to(experiment: Experiment) -> Iterator[None]:
    """Name the ways out for one who may read an experiment, but not write to it."""
    try:
        yield
    except Forbidden:
        raise Forbidden(
            f"the store {experiment.connection.location} does not let you write to "
            f"{experiment.scenario} (HTTP 403). Ask whoever made the experiment {experiment.id} "
            "for EDIT permission, or the server's admin for `default_permission = EDIT`. Or keep "
            "your results apart with --project NAME"
        ) from None


def _server_sees(run: Run, experiment: Experiment) -> bool:
    """Whether a file that we write to our disk is on the server's too."""
    connection = experiment.connection
    try:
        run.put({"probe": b""})
    except StoreError:
        return False
    try:
        return connection.call(server_sees_files, connection.client, run.id)
    finally:
        run.remove_files()


def check_shared(experiment: Experiment) -> None:
    """Refuse a server that has each client keep the record on the client's own disk."""
    connection, folder = experiment.connection, experiment.artifacts
    if not connection.location.is_server or urlsplit(folder).scheme not in ("", "file"):
        return
    with writing_to(experiment):
        (run,) = experiment.add_runs([NewRun("probe", {KIND: "probe"})])
    is_shared = _server_sees(run, experiment)
    with suppress(Forbidden):
        run.delete()
    if is_shared:
        return
    then = "use another --project, since an experiment keeps its folder"
    if {run.tags.get(KIND) for run in experiment.runs({})} <= {"probe"}:  # it is of no use
        with suppress(Forbidden):
            client, name = connection.client, f"unusable {experiment.id} {run.id}"
            connection.call(client.rename_experiment, experiment.id, name)
            connection.call(client.delete_experiment, experiment.id)
            then = "run this again"
    raise StoreError(
        f"the store {connection.location} would have you write the results of "
        f"{experiment.scenario} to {folder} on your own disk, where nobody else could read them. "
        "Start the server with --artifacts-destination FOLDER in place of --default-artifact-root, "
        f"and {then}"
    )
