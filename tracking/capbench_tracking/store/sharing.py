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
    """Explain a refusal to someone who may read an experiment, but not write to it."""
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


def _discard_if_unused(experiment: Experiment, probe: Run) -> bool:
    """Delete an experiment that holds only probes, and free its name. Return whether it did."""
    if any(run.tags.get(KIND) != "probe" for run in experiment.runs({})):
        return False
    connection = experiment.connection
    name = f"unusable {experiment.id} {probe.id}"
    try:
        connection.call(connection.client.rename_experiment, experiment.id, name)
        connection.call(connection.client.delete_experiment, experiment.id)
    except Forbidden:
        return False
    return True


def check_shared(experiment: Experiment) -> None:
    """Refuse a server that has each client keep the record on the client's own disk."""
    location = experiment.connection.location
    is_plain_folder = urlsplit(experiment.artifacts).scheme in ("", "file")
    if not (location.is_server and is_plain_folder):
        return
    with writing_to(experiment):
        (probe,) = experiment.add_runs([NewRun("probe", {KIND: "probe"})])
    is_shared = _server_sees(probe, experiment)
    with suppress(Forbidden):
        probe.delete()
    if is_shared:
        return
    next_step = "use another --project, since an experiment keeps its folder"
    if _discard_if_unused(experiment, probe):
        next_step = "run this again"
    raise StoreError(
        f"the store {location} would have you write the results of {experiment.scenario} to "
        f"{experiment.artifacts} on your own disk, where nobody else could read them. Start the "
        "server with --artifacts-destination FOLDER in place of --default-artifact-root, "
        f"and {next_step}"
    )
