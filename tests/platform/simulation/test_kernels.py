from commands import Program, write

POLICY = """
import numpy as np
import capbench
from capbench.simulation.compiled import CompiledPolicy, Program, jit
from amount import amount

@jit
def plan(state, action):
    action[0] = amount()
    return True

class Edited(CompiledPolicy):
    _program = Program(plan, plan)
    _state = 0

policy = Edited(capbench.Problem(arms=1, plays=9, horizon=1, sigma=1), None)
print(policy.select()[0], sum(policy._program.plan.call.stats.cache_hits.values()))
"""


def test_compiled_code_is_cached_until_anything_compiled_in_changes(tmp_path):
    def run(amount):
        jitted = f"from capbench.simulation.compiled import jit\namount = jit(lambda: {amount})"
        write("amount.py", jitted)
        cache = str(tmp_path / "cache")
        return (
            Program("-B", write("edited.py", POLICY), python=True, CAPBENCH_CACHE=cache).wait().out
        )

    assert [run(3), run(4), run(3)] == ["3 0\n", "4 0\n", "3 1\n"]
