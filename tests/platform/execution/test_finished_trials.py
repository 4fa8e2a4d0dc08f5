"""A trial is not lost to a metric, to what earlier trials have leaked, or to a full cache."""

import pytest

import capbench
from commands import Program, plugin, scenario, write

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("store")]
METRICS = """
import ctypes, time
def first(trace): return 1
def crashes(trace): return ctypes.string_at(0)
def sleeps(trace): time.sleep(999)
def last(trace): return 4
"""
LEAKING = """
import resource, psutil, capbench
KEPT = []
def world(rng, horizon):
    instance = capbench.Instance(capacity=[2], utility=[1], plays=1, sigma=1)
    if resource.getrlimit(resource.RLIMIT_AS)[0] < 0:
        capbench.simulate("uniform", instance, horizon=1)  # which loads the compiled code
        room = psutil.Process().memory_info().vms + 1500 * 2**20
        resource.setrlimit(resource.RLIMIT_AS, (room, -1))
    KEPT.append(bytearray(40 * 2**20))
    return instance
"""


def test_a_metric_that_crashes_or_hangs_costs_only_its_own_value():
    write("m.py", METRICS)
    plugin()
    names = ", ".join(f"'m.py:{name}'" for name in ("first", "crashes", "sleeps", "last"))
    path = scenario("mine.py", f"metrics: [{names}]")
    errors = Program("run", path, "--seeds", 2, "--timeout", 3, "--no-trial-runs").wait(1).err
    assert "The metric crashes failed on tiny" in errors
    assert "its process crashed" in errors
    assert "The metric sleeps failed" in errors
    assert "passed the time limit" in errors
    assert "Mine failed" not in errors
    assert "trials failed" not in errors
    trials = capbench.load().trials
    assert (trials["regret"] > 0).all()
    assert trials["metrics.crashes"].isna().all()
    assert trials[["metrics.first", "metrics.last"]].to_numpy().tolist() == [[1, 4]] * 2


def test_trials_go_on_after_a_leak_has_used_up_the_memory():
    write("leaking.py", LEAKING)
    write("s.yaml", "{horizon: 5, seeds: 100, environment: leaking.py, policies: uniform}")
    Program("run", "s.yaml", "--no-trial-runs").wait()
    assert capbench.load().trials["regret"].tolist() == [0] * 100


def test_a_compiled_policy_plays_when_the_cache_is_full(tmp_path):
    program = """
    import resource, capbench
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    instance = capbench.Instance(capacity=[2, 8], utility=[1, 1], plays=10, sigma=0)
    print(capbench.simulate("uniform", instance, horizon=7).regret)
    """
    cache = str(tmp_path / "cache")
    done = Program("-B", write("p.py", program), python=True, CAPBENCH_CACHE=cache).wait()
    assert done.out == "21.0\n"


def test_in_this_process_a_plugin_that_has_run_out_is_imported_anew():
    plugin(top="KEPT = []", init="KEPT.append(1)\nif len(KEPT) > 3: raise MemoryError")
    results = capbench.run(scenario("mine.py"), seeds=10, backend="local", trial_runs=False)
    assert results.trials["status"].tolist() == ["ok"] * 10


def test_too_many_rounds_for_a_metric_are_refused_up_front_for_a_class(cli):
    write("m.py", "def m(trace): return 1")
    write("s.yaml", "{horizon: 1e7, environment: delayed, metrics: m.py, policies: uniform}")
    assert "10,000,000 rounds × 10 arms pass the limit" in cli("run", "s.yaml", status=2).err
