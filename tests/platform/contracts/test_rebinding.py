"""A kernel that assigns to the name of an array which it should fill."""

import pytest

import capbench
from capbench import PluginError, simulate
from kernels import NINE, compiled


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
