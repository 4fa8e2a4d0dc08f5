"""A head and a worker node on loopback, with a real `mlflow server`."""

import re
import signal
from contextlib import closing
from pathlib import Path

import pytest

import capbench
from capbench.jobs.submission import submission_of
from capbench.jobs.upload import write_upload
from capbench.runs.options import Options
from capbench.scenario.loading import Overrides, load_all
from commands import (
    QUICK,
    Program,
    all_runs,
    local_numbers,
    mlflow_client,
    numbers,
    plugin,
    scenario,
    until,
    write,
)
from kernels import copy_of_pc_capul
from ray_cluster import RayCluster, free_port
from unwatched import unwatched

pytestmark = pytest.mark.slow

# It says where it ran, and waits there while the file `hold` exists, so a test can act in mid-run.
WHERE = """
node = os.environ.get("TEST_NODE", "here")
self.diagnostics = lambda: {{node: 1}}
open(os.path.join({folder!r}, "on-" + node), "w").close()
while os.path.exists(os.path.join({folder!r}, "hold")): time.sleep(0.05)
self.level = amount.N
"""


@pytest.fixture(scope="module")
def cluster(server):
    with closing(RayCluster(MLFLOW_TRACKING_URI=server.url)) as cluster:
        yield cluster


@pytest.fixture
def lab(cluster, server, tmp_path, monkeypatch):
    """A function that starts capbench as a member of a lab would, in this test's own project."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
    monkeypatch.setenv("CAPBENCH_PROJECT", tmp_path.name)
    plugin(top="import amount", init=unwatched(WHERE.format(folder=str(tmp_path))))
    write("amount.py", "N = 1")
    scenario("[pc-capul, mine.py]")

    def start(*arguments, **changes):
        return Program(*arguments, **cluster.client_variables | changes)

    return start


def test_a_job_runs_the_submitters_code_on_both_nodes(lab, cluster, server):
    secret_uri = server.url.replace("://", "://me:s3cret-word@")
    submit = ["submit", "tiny.yaml", "--address", cluster.dashboard]
    hold = write("hold", "")
    write("private-notes.txt", "not for the cluster")
    job = lab(*submit, "--tracking-uri", secret_uri, MLFLOW_TRACKING_TOKEN="an0ther-secret")
    until(lambda: (Path("on-head").exists() and Path("on-w0").exists()) or job.process.poll())
    hold.unlink()
    done = job.wait()
    assert f"on the Ray cluster at {cluster.address}." in done.out
    assert re.search(r"Mine .* m?s\n", done.out)
    results = capbench.load()
    assert {"diagnostics.head", "diagnostics.w0"} <= set(results.trials)
    assert set(results.trials["owner"]) == {"tester"}
    first_numbers = numbers(results.trials)
    assert first_numbers == local_numbers()

    # With no URI, the job uses the cluster's own server.
    write("amount.py", "N = 2")
    second_job = lab(*submit, "--no-trial-runs", MLFLOW_TRACKING_URI="")
    assert "Running 4 trials" in second_job.wait().out
    assert first_numbers != numbers(capbench.load().trials) == local_numbers()

    assert not list(cluster.folder.rglob("private-notes.txt"))
    with mlflow_client(server.url) as client:
        texts = [repr(done), repr(all_runs(client))]
    files = [*server.folder.rglob("*"), *cluster.folder.glob("*/session_2*/logs/**/*")]
    texts += [path.read_text(errors="replace") for path in files if path.is_file()]
    for text in texts:
        assert "s3cret-word" not in text
        assert "an0ther-secret" not in text


def test_ctrl_c_detaches_and_jobs_can_be_listed_read_and_stopped(lab, cluster):
    address = ["--address", cluster.dashboard]
    write("hold", "")
    follower = lab("submit", "tiny.yaml", *address)
    until(lambda: any(Path().glob("on-*")))
    follower.process.send_signal(signal.SIGINT)
    job = re.search(r"capbench jobs logs (\S+) --address", follower.wait(130).err)[1]
    assert lab("jobs", "status", job, *address).wait().out == "RUNNING\n"
    assert re.search(rf"{job} +RUNNING .* tester +tiny", lab("jobs", "list", *address).wait().out)
    assert lab("jobs", "stop", job, *address).wait().out == "STOPPED\n"
    log = lab("jobs", "logs", job, *address, "-f").wait(1).out
    assert "Running 8 trials on the Ray cluster" in log
    assert "there is no job nope" in lab("jobs", "status", "nope", *address).wait(2).err


def test_a_job_with_nowhere_to_put_its_results_is_refused(lab, cluster, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    submit = ["submit", "tiny.yaml", "--address", cluster.dashboard]
    uris = [f"http://127.0.0.1:{free_port()}", "sqlite:///mlflow.db"]
    programs = [lab(*submit, MLFLOW_TRACKING_URI=uri) for uri in uris]
    for program in programs:
        assert "mlflow server --backend-store-uri" in repr(program.wait(2))
    # This is what the job's program does on a cluster that names no server.
    submission = submission_of(load_all(["tiny.yaml"], Overrides()), Options())
    write_upload(submission, Path("job"))
    nameless = Program("-m", "capbench.jobs.entrypoint", python=True, cwd="job")
    assert "no tracking server is named" in nameless.wait(2).err
    assert not list(Path().glob("on-*"))


def test_a_wrong_address_or_token_gets_one_line(lab, cluster):
    nobody = f"127.0.0.1:{free_port()}"
    wrong = {"RAY_AUTH_TOKEN": "0" * 64}
    cases = [
        (lab("submit", "tiny.yaml", "--address", f"http://{nobody}"), "Connection refused"),
        (lab("run", "tiny.yaml", "--address", nobody), "Connection refused"),
        (lab("submit", "tiny.yaml", "--address", cluster.dashboard, **wrong), "refuses the token"),
        (lab("run", "tiny.yaml", "--address", cluster.address, **wrong), "refuses the token"),
    ]
    for program, cause in cases:
        (line,) = program.wait(1).err.splitlines()
        assert cause in line


def test_no_other_authorization_displaces_the_token_unnamed(lab, cluster):
    netrc = write("netrc", "default login anonymous password me@example.org").resolve()
    lab("jobs", "list", "--address", cluster.dashboard, NETRC=str(netrc)).wait()
    with_user = cluster.dashboard.replace("://", "://me:word@")
    assert "password in the address" in lab("jobs", "list", "--address", with_user).wait(1).err
    header = {"RAY_JOB_HEADERS": '{"authorization": "Basic eDp5"}'}
    refused = lab("jobs", "list", "--address", cluster.dashboard, **header).wait(1)
    assert "the Authorization in RAY_JOB_HEADERS" in refused.err


WORLDS = """
import capbench, amount

class Steady(capbench.Environment):
    def __init__(self, rng, horizon):
        self.rng, self.size = rng, amount.N + rng.integers(3)
        self.problem = capbench.Problem(arms=2, plays=9, horizon=horizon, sigma=1)

    def step(self, action):
        served = action.clip(0, self.size)
        noisy = served + self.rng.normal(size=2)
        return capbench.Step(reward=noisy, value=served.sum(), best_value=2 * self.size)

def seen(trace):
    return trace.rewards.sum()
"""


def test_a_job_brings_all_that_its_user_wrote_and_a_failure_sets_the_status(lab, cluster):
    copy_of_pc_capul()
    scenario("[mine.py, pc-capul, restart(policy=mine.py), restart(policy=pc-capul)]")

    write("away/amount.py", "N = 2")
    write("away/worlds.py", WORLDS)
    keys = "environment: worlds.py\nmetrics: [worlds.py, moves]\npolicies: [curve-ts, orch]"
    write("away/own.yaml", f"horizon: 50\nseeds: 3\n{keys}")
    local = capbench.run("away/own.yaml", backend="local", trial_runs=False, project="own").trials

    read = "self.level = int(resources.files('pack').joinpath('level.txt').read_text())"
    read += "\nself.diagnostics = lambda: {'level': self.level}"
    plugin("away/pack/__init__.py", top="from importlib import resources", init=read, name="Packed")
    write("away/pack/level.txt", "2")
    plugin("away/fails.py", select="1 / 0", name="Fails")
    reads = plugin("away/reads.py", init="self.level = int(level.read_text())", name="Reads")
    reads.write_text("from pathlib import Path\n" + reads.read_text().replace("int = 1", "Path"))
    write("away/weights.txt", "2")

    flags = ["--policy", "pack:Packed", "--policy", "fails.py"]
    flags += ["--policy", "reads.py(level=weights.txt)", "--address", cluster.dashboard]
    job = lab("submit", "../tiny.yaml", "own.yaml", *flags, cwd="away")
    until(lambda: "Submitted" in job.said or job.process.poll())
    Path("away").rename("gone")  # The nodes share this disk, and must not need it.
    log = job.wait(1).out
    assert "1 / 0" in log
    assert "metrics.seen" in log

    trials = capbench.load("tiny").trials.sort_values("seed")
    regrets = trials.groupby("policy")["regret"].agg(list)
    assert regrets["Mine"] == regrets["pc-capul"]
    assert regrets["restart(policy=mine.py)"] == regrets["restart(policy=pc-capul)"]
    columns = ["setting_id", "policy", "seed", "regret", "metrics.seen", "metrics.moves"]
    on_cluster = capbench.load("own", policies=["curve-ts", "orch"]).trials
    assert on_cluster[columns].equals(local[columns])
    assert local[columns].notna().all(axis=None)
    assert local["regret"].any()
    assert capbench.load("tiny", policies="Packed").trials["diagnostics.level"].tolist() == [2] * 4
    board = capbench.load("tiny").leaderboard().set_index("policy")
    assert board.loc["Reads(level=weights.txt)", "regret"] == board.loc["Packed", "regret"]


def test_a_job_checks_stored_trials_against_what_its_nodes_read(lab, cluster, tmp_path):
    level = write(tmp_path / "level", "1")
    best = write(tmp_path / "best", "10")
    plugin(top=f"LEVEL = int(open({str(level)!r}).read())", init="self.level = LEVEL")
    world = f"""
    import capbench
    def world(rng, horizon):
        utility = [float(open({str(best)!r}).read())]
        return capbench.Instance(capacity=[5], utility=utility, plays=5, sigma=1)
    """
    write("world.py", world)
    write("w.yaml", "{horizon: 10, seeds: 3, environment: world.py, policies: mine.py}")

    def log_of_job():
        return lab("submit", "w.yaml", "--address", cluster.dashboard, "--no-trial-runs").wait().out

    def regret():
        return capbench.load().leaderboard()["regret"].item()

    assert "was last played with other inputs" not in log_of_job()
    assert regret() == 10 * 4 * 10
    write(level, "3")
    assert "was last played with other inputs" in log_of_job()
    assert regret() == 10 * 2 * 10
    write(best, "7")
    assert "was last played with other inputs" in log_of_job()
    assert regret() == 10 * 2 * 7


def test_two_owners_keep_their_own_rows_and_boards(lab, cli, monkeypatch):
    def run(owner, amount, *flags):
        monkeypatch.setenv("CAPBENCH_OWNER", owner)
        write("amount.py", f"N = {amount}")
        cli("run", scenario("[uniform, mine.py]"), *QUICK, *flags)

    def board(owner, **options):
        monkeypatch.setenv("CAPBENCH_OWNER", owner)
        rows = capbench.load(**options).leaderboard()
        return sorted(zip(rows["setting"], rows["policy"], rows["owner"], strict=True))

    run("one", 1)
    run("two", 2)
    run("two", 2, "--set", "cost=0.3")
    run("three", 3, "--project", "apart")
    both = [("default", "Mine", "one"), ("default", "Mine", "two"), ("default", "uniform", "one")]
    assert board("one") == both
    assert all(name in cli("leaderboard").out for name in ("Mine (one)", "Mine (two)"))
    assert board("two") == [("cost=0.3", "Mine", "two"), ("cost=0.3", "uniform", "two")]
    assert {owner for *_, owner in board("one", project="apart", all=True)} == {"three"}


def test_a_run_waits_for_a_server_that_is_away_and_stops_if_it_stays_away(lab, server):
    hold = write("hold", "")
    flags = ["run", "tiny.yaml", "--only", "--policy", "mine.py", *QUICK]
    patient = lab(*flags)
    until(Path("on-here").exists)
    Path("on-here").unlink()
    hasty = lab(*flags, "--project", "hasty", CAPBENCH_PATIENCE="1")
    until(Path("on-here").exists)
    server.kill()
    hold.unlink()
    try:
        until(lambda: "The store does not answer" in patient.said)
        error = hasty.wait(1).err
    finally:
        server.start()
        server.wait()  # The other tests share it.
    assert "Connection refused, for " in error.splitlines()[-1]
    assert "The store is back" in patient.wait().err
    resumed = capbench.run(
        "tiny.yaml", policies="mine.py", only=True, backend="local", project="hasty"
    )
    assert numbers(capbench.load().trials) == numbers(resumed.trials)


def test_cpus_is_the_most_that_a_run_uses_at_once(lab, cluster):
    plugin(init="time.sleep(0.5); self.diagnostics = lambda: {'ended': time.time()}")
    flags = ["--only", "--policy", "mine.py", "--seeds", 6, "--no-trial-runs", "--cpus", 1]
    lab("run", "tiny.yaml", "--address", cluster.address, *flags).wait()
    ends = capbench.load().trials["diagnostics.ended"].sort_values()
    assert len(ends) == 6
    assert ends.diff().min() >= 0.5


def test_a_lost_node_loses_no_trial_and_a_node_that_joins_gets_work(lab, cluster, server):
    scenario("[mine.py, {name: uniform, resources: {cpus: 2}}]")
    hold = write("hold", "")
    run = lab("run", "tiny.yaml", "--address", cluster.address, "--no-trial-runs")

    def plays_and_waits_for_a_node():
        return Path("on-w0").exists() and "a task needs 2 CPUs" in run.said

    until(lambda: plays_and_waits_for_a_node() or run.process.poll())
    cluster.kill_last_node()
    cluster.add_node(num_cpus=3)
    until(Path("on-w1").exists)
    hold.unlink()
    assert "its trials will run again" in run.wait().err
    trials = capbench.load().trials
    assert "diagnostics.w0" not in trials
    assert "diagnostics.w1" in trials
    assert numbers(trials) == local_numbers()
