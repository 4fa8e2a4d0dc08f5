"""The checks play kernels compiled and as plain Python."""

import re
from pathlib import Path

import pytest

import capbench
from capbench import PluginError
from commands import write
from kernels import compiled

pytestmark = pytest.mark.slow

SCENARIO = """
horizon: 40
seeds: 1
instance: {arms: 20, capacity: 5, utility: 1, plays: 120, cost: 0.1, sigma: 0.5}
"""


def output_of_check(cli, select, status, **parts):
    """Write a compiled policy with the given `select`, and return what `check-policy` prints."""
    compiled(select, top="import math", **parts)
    scenario = write("s.yaml", SCENARIO)
    return cli("check-policy", "mine.py", "--scenario", scenario, status=status).out


@pytest.mark.parametrize(
    ("mistake", "next_line", "in_round", "cause"),
    [
        ("share = (state.rounds[0] + 2) ** -1", "action[0] = 9 * share", 1, "2 to the power -1"),
        ("share = len(action) ** -1", "action[0] = 40 * share", 1, "20 to the power -1"),
        ("big = 10 ** (state.rounds[0] + 15)", "action[0] = big > 0", 5, "overflows for 10 and 19"),
        ("big = len(action) ** 15", "action[0] = big % 7", 1, "overflows for 20 and 15"),
        ("action[0] = np.nan", "action[0] = 1", 1, "makes NaN"),
        ("action[:] = state.table[0] / np.zeros(20)", "action[:] = 1", 1, "makes NaN"),
        ("action[0] = math.sqrt(6.0 - state.rounds[0])", "action[0] = 1", 8, "makes NaN"),
        ("state.table[0] *= 2**20", "action[0] = 1", 4, "overflows for 1152921504606846976"),
        (
            "action[0] = (state.table[0] > 0) + (state.table[1] > 0)",
            "action[1] = 1",
            1,
            r"action\[0\] becomes 2 when compiled, and 1 as plain Python",
        ),
    ],
)
def test_the_first_difference_is_named_with_its_line(cli, mistake, next_line, in_round, cause):
    output = output_of_check(cli, f"{mistake}\n{next_line}", status=1)
    place = rf"FAIL  kernels: .*seed 0, round {in_round}: .*{cause}"
    assert re.search(rf'{place}.*\n.*mine.py", line 13\n +{re.escape(mistake)}', output), output


@pytest.mark.parametrize(
    "select",
    [
        # NumPy adds pairwise, so its sum is 1.0000000000000002 where Numba's is 0.9999999999999999.
        "shares = np.full(30, 1 / 30)\naction[0] = 7 * shares.sum()",
        "for place, arm in enumerate(np.argsort(np.arange(20) % 2)):\n    action[arm] = place // 4",
        "action[0] = math.log(state.rounds[0]) < 0\naction[1] = 1e308 * (state.rounds[0] + 9) > 0",
        "action[0] = np.random.randint(9)",
    ],
)
def test_rounding_ties_infinities_and_global_draws_are_no_difference(cli, select):
    assert "ok    kernels" in output_of_check(cli, select, status=0)


def test_every_call_of_a_short_kernel_is_compared_also_in_a_wrapper(cli):
    output = output_of_check(cli, "action[0] = state.rng.integers(0, 9)", status=0)
    assert "80 of 80 calls" in output
    compiled("action[0] = 9 * len(action) ** -1")
    with pytest.raises(PluginError, match="FAIL  kernels"):
        capbench.check_policy("restart(policy=mine.py)", scenario="s.yaml")


def test_an_environments_difference_is_named_with_its_line(cli):
    cli("new-environment", "shared", "--compiled")
    assert "ok    kernels" in cli("check-environment", "shared.py", "--horizon", 20).out
    source = Path("shared.py").read_text()
    write("wrong.py", source.replace("state.sigma * noise", "len(action) ** -1 * noise"))
    output = cli("check-environment", "wrong.py", "--horizon", 20, status=1).out
    assert re.search(r'FAIL  kernels: .*5 to the power -1.*\n.*wrong.py", line 40', output), output


def test_a_records_field_may_have_the_name_of_a_method(cli):
    table = "np.ones(2, [('size', 'i8'), ('inner', [('mean', 'f8')])])"
    select = "row = state.table[0]\nrow.inner.mean += 1\naction[0] = row.size + row.inner.mean"
    assert "80 of 80 calls" in output_of_check(cli, select, status=0, table=table)


def test_a_helper_that_rebinds_the_action_is_noticed():
    helper = "@capbench.jit\ndef fill(action):\n    action = np.ones(len(action), np.int64)"
    with pytest.raises(PluginError, match="FAIL  kernels: `action` stayed zeros"):
        capbench.check_policy(compiled("fill(action)", top=helper))
