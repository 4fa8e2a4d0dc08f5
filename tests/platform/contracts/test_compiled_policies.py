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

THREE = Instance(capacity=[3, 5, 2], utility=[3, 2, 1], plays=12, cost=0.1, sigma=0.5)
PROBLEM = Problem(arms=1, plays=9, horizon=9, sigma=1)
FAST = "capbench.jit(fast=True)"


def figures(trial):
    return trial.regret, trial.convergence_time, trial.optimal_from, trial.rounds["lower"].tobytes()


@pytest.mark.slow
def test_a_copy_of_a_built_in_gives_its_numbers_wrapped_subclassed_and_tuned(cli, store):
    mine = copy_of_pc_capul()
    write("child.py", "from mine import Mine\nclass Child(Mine):\n    pass")

    def played(policy):
        return figures(simulate(policy, THREE, horizon=900, seed=2))

    assert played(mine) == played("child.py") == played("pc-capul")
    assert played("restart(policy=mine.py, every=70)") == played(
        "restart(policy=pc-capul, every=70)"
    )

    scenario("[mine.py, child.py, pc-capul]")
    cli("tune", "tiny.yaml", "--budget", 5, "--tuning-seeds", 2, "-o", "t.yaml", *QUICK)
    chosen = [each["params"] for each in yaml.safe_load(Path("t.yaml").read_text())["policies"]]
    assert chosen == [chosen[2]] * 3 and "delta" in chosen[2]


def test_a_compiled_pair_never_returns_to_python_between_rounds():
    calls = []
    policy = type(
        capbench.make_policy(copy_of_pc_capul(), capbench.instance_of("quickstart").problem(9))
    )
    child = type("Child", (policy,), {"diagnostics": lambda self: {"own": 1}})
    noisy = Instance(capacity=[3, 5], utility=[3, 2], plays=12, sigma=500)
    simulate(child, noisy, horizon=9)
    for horizon in (300, 3000):
        calls.append(0)
        sys.setprofile(lambda *event: calls.append(calls.pop() + 1))
        try:
            trial = simulate(child, noisy, horizon=horizon)
        finally:
            sys.setprofile(None)
    assert calls[1] < calls[0] + 300 and trial.diagnostics == {"own": 1} and not trial.converged


@pytest.mark.slow
def test_the_example_draws_sorts_and_gives_the_same_numbers_stepped_and_uncompiled(cli):
    cli("new-policy", "my-idea", "--compiled")
    assert "FAIL" not in cli("check-policy", "my_idea.py").out
    ours, slow = (
        simulate(p, THREE, horizon=400, trace=True) for p in ("my_idea.py", stepped("my_idea.py"))
    )
    assert np.array_equal(ours.actions, slow.actions) and ours.regret == slow.regret
    assert ours.regret < simulate("uniform", THREE, horizon=400).regret
    plain = Path("my_idea.py").read_text().replace("@capbench.jit\n", "")
    plain = re.sub(r"    kernels = .*\n", "", plain.replace("CompiledPolicy", "Policy"))
    plain += """
    def select(self):
        action = np.zeros(self.problem.arms, int)
        select(self.state, action)
        return action

    def update(self, action, reward):
        update(self.state, action, reward)
"""
    assert simulate(str(write("plain.py", plain)), THREE, horizon=400).regret == ours.regret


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
    said = cli("run", scenario("[mine.py, uniform]"), *QUICK, status=1).err
    assert cause in said and re.search(
        rf'mine.py", line 13, in select\n +{re.escape(select)}', said
    )
    assert "numba" not in said and "ledger" not in said
    status = capbench.load().trials.groupby("policy")["status"].unique()
    assert status.map(list).to_dict() == {"Mine": ["failed"], "uniform": ["ok"]}


@pytest.mark.slow
def test_a_failed_assert_has_its_line_after_the_file_is_edited_or_moved():
    for path, top, line in (("mine.py", "", 13), ("mine.py", "\n\n", 15), ("moved.py", "", 13)):
        with pytest.raises(AssertionError, match="too late") as raised:
            late = compiled("assert state.rounds[0] < 5, 'too late'", top=top, path=path)
            simulate(late, NINE, horizon=9)
        last = raised.traceback[-1]
        assert (Path(last.path).name, last.lineno + 1) == (path, line)


def test_an_error_has_its_line_also_when_the_policy_is_stepped_or_wrapped():
    mine = compiled("action[0] = state.table[state.rounds[0]]")
    for policy in (stepped(mine), "restart(policy=mine.py)"):
        with pytest.raises(IndexError, match="index 3 is out of bounds") as raised:
            simulate(policy, NINE, horizon=9)
        assert (raised.traceback[-1].name, raised.traceback[-1].lineno + 1) == ("select", 13)


def test_check_policy_checks_the_indexes_of_fast_kernels(cli):
    select = "action[0] = 0 * state.table[min(state.rounds[0], 3)]"
    assert (
        simulate(compiled(select, jit=FAST, table="np.ones(9, int)[:3]"), NINE, horizon=9).regret
        == 81
    )
    said = cli("check-policy", "mine.py", status=1).out
    assert "round 4: IndexError" in said and 'mine.py", line 13' in said


@pytest.mark.parametrize(
    ("select", "more", "message"),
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
def test_a_mistake_gets_a_short_message(select, more, message):
    with pytest.raises(PluginError, match=message) as raised:
        simulate(compiled(select, **more), NINE, horizon=3)
    assert len(str(raised.value)) < 600


def test_a_live_policy_can_be_copied_pickled_and_given_a_new_state():
    live = make_policy(compiled("action[0] = state.rounds[0] + state.rng.integers(0, 2)"), PROBLEM)
    live.update(live.select(), [1.0])
    other = copy.deepcopy(live)
    for _ in range(5):
        assert other.select() == live.select()
        for policy in (live, other):
            policy.update(policy.select(), [1.0])
    other.state = other.state._replace(rounds=np.zeros(1, np.int64))
    other.update(other.select(), [1.0])
    assert (live.state.rounds[0], other.state.rounds[0]) == (6, 1)
    with pytest.raises(ValueError, match="cannot resize"):
        live.state.table.resize(10**6)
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
    write("halved.py", WRAPPER), plugin(init="self.level = 2 * level")
    scenario("[halved.py, 'halved.py(inner=mine.py(level=2))']")

    def run():
        said = cli("run", "tiny.yaml", *QUICK).err
        return re.search(r"Running (\d+)", said), capbench.load().trials

    first = run()[1]
    assert run()[0] is None
    plugin(init="self.level = level")
    count, second = run()
    assert count[1] == "4" and second["regret"].sum() > first["regret"].sum()
    Path("mine.py").unlink(), Path("halved.py").unlink()
    label = second["policy"].max()
    stored = second.query("policy == @label and seed == 1")["regret"].item()
    assert "mine.py" in label
    assert capbench.load().replay(label, seed=1).regret == stored


@pytest.mark.parametrize(
    "select",
    [
        "action = np.ones(1, np.int64)",
        "action = action + 1",
        "spare, action = 0, state.table[:1]",
        "for action in (state.table,): pass",
        "action = state.table[:1]; total = sum([action[k] for k in range(1)])",
    ],
)
def test_a_kernel_that_rebinds_its_action_is_an_error(select):
    message = r'assigns to the name `action`.*action\[:\] = .*\n.*mine.py", line 13'
    with pytest.raises(PluginError, match=message):
        simulate(compiled(select), NINE, horizon=3)
    with pytest.raises(PluginError, match=message.replace(r"\n", r"\s+")):
        capbench.check_policy("mine.py")


@pytest.mark.slow
def test_a_kernel_may_add_to_its_action_in_place():
    assert simulate(compiled("action += 2\naction *= 3"), NINE, horizon=5).regret == 5 * (9 - 6)
