"""A user's compiled policy."""

import copy
import pickle
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import capbench
from bandits import stepped
from capbench import Instance, PluginError, Problem, make_policy, simulate
from commands import QUICK, plugin, scenario, write
from kernels import NINE, compiled, copy_of_pc_capul
from small_worlds import THREE_ARMS

PROBLEM = Problem(arms=1, plays=9, horizon=9, sigma=1)
FAST = "capbench.jit(fast=True)"


def figures_of(policy):
    trial = simulate(policy, THREE_ARMS, horizon=900, seed=2)
    return {
        "regret": trial.regret,
        "convergence_time": trial.convergence_time,
        "optimal_from": trial.optimal_from,
        "lower": trial.rounds["lower"].tobytes(),
    }


@pytest.mark.slow
def test_a_copy_of_a_built_in_gives_its_numbers_wrapped_subclassed_and_tuned(cli, store):
    mine = copy_of_pc_capul()
    write("child.py", "from mine import Mine\nclass Child(Mine):\n    pass")

    built_in = figures_of("pc-capul")
    assert figures_of(mine) == built_in
    assert figures_of("child.py") == built_in
    wrapped_built_in = figures_of("restart(policy=pc-capul, every=70)")
    assert figures_of("restart(policy=mine.py, every=70)") == wrapped_built_in

    scenario("[mine.py, child.py, pc-capul]")
    cli("tune", "tiny.yaml", "--budget", 5, "--tuning-seeds", 2, "-o", "t.yaml", *QUICK)
    tuned_policies = yaml.safe_load(Path("t.yaml").read_text())["policies"]
    of_copy, of_child, of_built_in = [policy["params"] for policy in tuned_policies]
    assert "delta" in of_built_in
    assert of_copy == of_built_in
    assert of_child == of_built_in


def python_calls_in(work):
    """Return how many calls and returns Python makes while it runs a function."""
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return len(events)


def test_a_compiled_pair_never_returns_to_python_between_rounds():
    problem = capbench.instance_of("quickstart").problem(9)
    copied_class = type(make_policy(copy_of_pc_capul(), problem))

    class Child(copied_class):
        def diagnostics(self):
            return {"answer": 1}

    noisy = Instance(capacity=[3, 5], utility=[3, 2], plays=12, sigma=500)
    trial = simulate(Child, noisy, horizon=3000)
    assert trial.diagnostics == {"answer": 1}
    assert not trial.converged  # So it has not settled, and every round was played.
    short_calls = python_calls_in(lambda: simulate(Child, noisy, horizon=300))
    long_calls = python_calls_in(lambda: simulate(Child, noisy, horizon=3000))
    assert long_calls < short_calls + 300


@pytest.mark.slow
def test_the_example_draws_sorts_and_gives_the_same_numbers_stepped_and_uncompiled(cli):
    cli("new-policy", "my-idea", "--compiled")
    assert "FAIL" not in cli("check-policy", "my_idea.py").out
    trial = simulate("my_idea.py", THREE_ARMS, horizon=400, trace=True)
    stepped_trial = simulate(stepped("my_idea.py"), THREE_ARMS, horizon=400, trace=True)
    assert np.array_equal(trial.actions, stepped_trial.actions)
    assert trial.regret == stepped_trial.regret
    assert trial.regret < simulate("uniform", THREE_ARMS, horizon=400).regret

    plain = Path("my_idea.py").read_text().replace("@capbench.jit\n", "")
    plain = plain.replace("CompiledPolicy", "Policy")
    plain = re.sub(r"    kernels = .*\n", "", plain)
    plain += """
    def select(self):
        action = np.zeros(self.problem.arms, int)
        select(self.state, action)
        return action

    def update(self, action, reward):
        update(self.state, action, reward)
"""
    write("plain.py", plain)
    assert simulate("plain.py", THREE_ARMS, horizon=400).regret == trial.regret


def test_both_loops_start_an_action_from_zeros_and_settle_on_true():
    mine = compiled("action[0] += 2\nif state.rounds[0] == 3:\n    return True")
    for policy in (mine, stepped(mine)):
        assert simulate(policy, NINE, horizon=10**9).regret == 7 * 10**9


@pytest.mark.parametrize(
    ("select", "cause"),
    [
        (
            "action[0] = state.table[state.rounds[0]]",
            "round 4: IndexError: index 3 is out of bounds",
        ),
        ("action[0] = inner(state.table, state.rounds[0])", "round 4: IndexError: index 3"),
        ("assert state.rounds[0] < 5, 'too late'", "round 6: AssertionError: too late"),
    ],
)
@pytest.mark.slow
def test_an_error_in_a_kernel_fails_its_trials_alone_and_shows_the_line(cli, store, select, cause):
    compiled(select, top="inner = capbench.jit(lambda table, place: table[place])")
    messages = cli("run", scenario("[mine.py, uniform]"), *QUICK, status=1).err
    assert cause in messages
    assert re.search(rf'mine.py", line 13, in select\n +{re.escape(select)}', messages)
    assert "numba" not in messages
    assert "ledger" not in messages
    status = capbench.load().trials.groupby("policy")["status"].unique()
    assert status.map(list).to_dict() == {"Mine": ["failed"], "uniform": ["ok"]}


@pytest.mark.slow
def test_a_failed_assert_has_its_line_after_the_file_is_edited_or_moved():
    for path, top, line in (("mine.py", "", 13), ("mine.py", "\n\n", 15), ("moved.py", "", 13)):
        policy = compiled("assert state.rounds[0] < 5, 'too late'", top=top, path=path)
        with pytest.raises(AssertionError, match="too late") as raised:
            simulate(policy, NINE, horizon=9)
        last_frame = raised.traceback[-1]
        assert Path(last_frame.path).name == path
        assert last_frame.lineno + 1 == line  # pytest counts lines from 0


def test_an_error_has_its_line_also_when_the_policy_is_stepped_or_wrapped():
    mine = compiled("action[0] = state.table[state.rounds[0]]")
    for policy in (stepped(mine), "restart(policy=mine.py)"):
        with pytest.raises(IndexError, match="index 3 is out of bounds") as raised:
            simulate(policy, NINE, horizon=9)
        last_frame = raised.traceback[-1]
        assert last_frame.name == "select"
        assert last_frame.lineno + 1 == 13


def test_check_policy_checks_the_indexes_of_fast_kernels(cli):
    select = "action[0] = 0 * state.table[min(state.rounds[0], 3)]"
    policy = compiled(select, jit=FAST, table="np.ones(9, int)[:3]")
    assert simulate(policy, NINE, horizon=9).regret == 81
    output = cli("check-policy", "mine.py", status=1).out
    assert "round 4: IndexError" in output
    assert 'mine.py", line 13' in output


@pytest.mark.parametrize(
    ("select", "parts", "message"),
    [
        ("action[0] = state.tabel[0]", {}, r"Unknown attribute 'tabel'.*\n.*mine.py\", line 13"),
        ("action[0] = open('x')", {}, r"open.*\n.*mine.py\", line 13"),
        ("action[0] = np.linalg.norm('a')", {}, r"there is no norm for.*\n.*mine.py\", line 13"),
        ("state.rounds += 3", {}, r"write rounds\[:\] or.*\n.*mine.py\", line 13"),
        ("return action", {}, "select must fill `action`, and return True, False or nothing"),
        ("action[0] = np.ones(3).sum()", {"jit": FAST}, "fast=True may not allocate"),
        ("pass", {"jit": "numba.njit"}, "select of Mine must be under @capbench.jit"),
        ("pass", {"table": "[1, 2]"}, "State.table is a list. Compiled code takes only"),
        ("pass", {"table": "np.array([None])"}, "State.table"),
        ("action[0] = 10", {}, "returned 10 plays, but only 9 are allowed"),
        ("action[0] = -1", {}, "returned -1 for arm 0"),
    ],
)
@pytest.mark.slow
def test_a_mistake_gets_a_short_message(select, parts, message):
    with pytest.raises(PluginError, match=message) as raised:
        simulate(compiled(select, **parts), NINE, horizon=3)
    assert len(str(raised.value)) < 600


def test_a_live_policy_can_be_copied_and_given_a_new_state():
    live = make_policy(compiled("action[0] = state.rounds[0] + state.rng.integers(0, 2)"), PROBLEM)
    live.update(live.select(), [1.0])
    other = copy.deepcopy(live)
    for _ in range(5):
        assert other.select() == live.select()
        for policy in (live, other):
            policy.update(policy.select(), [1.0])
    other.state = other.state._replace(rounds=np.zeros(1, np.int64))
    other.update(other.select(), [1.0])
    assert live.state.rounds[0] == 6
    assert other.state.rounds[0] == 1
    with pytest.raises(ValueError, match="cannot resize"):
        live.state.table.resize(10**6)


def test_a_live_policy_can_be_pickled():
    built_in = make_policy("cap-ts", PROBLEM)
    assert pickle.loads(pickle.dumps(built_in)).select() == built_in.select()


WRAPPER = """
import capbench

class Halved(capbench.Policy):
    def __init__(self, problem, rng, *, inner: capbench.PolicyMaker = "uniform"):
        self.inner = inner(problem, rng)

    def select(self):
        return [plays // 2 for plays in self.inner.select()]

    def update(self, action, reward):
        self.inner.update(action, reward)
"""


def test_an_inner_policy_is_part_of_the_version_and_is_stored_with_it(cli, store):
    write("halved.py", WRAPPER)
    plugin(init="self.level = 2 * level")
    scenario("[halved.py, 'halved.py(inner=mine.py(level=2))']")

    def count_trials_run():
        messages = cli("run", "tiny.yaml", *QUICK).err
        announcement = re.search(r"Running (\d+)", messages)
        return int(announcement[1]) if announcement else None

    count_trials_run()
    before_edit = capbench.load().trials
    assert count_trials_run() is None
    plugin(init="self.level = level")
    assert count_trials_run() == 4
    after_edit = capbench.load().trials
    assert after_edit["regret"].sum() > before_edit["regret"].sum()

    Path("mine.py").unlink()
    Path("halved.py").unlink()
    label = after_edit["policy"].max()
    assert "mine.py" in label
    stored_regret = after_edit.query("policy == @label and seed == 1")["regret"].item()
    assert capbench.load().replay(label, seed=1).regret == stored_regret
