"""Small compiled plugins, written as a user's files."""

import textwrap
from pathlib import Path

import capbench_policies
from capbench import Instance
from commands import write

NINE = Instance(capacity=[9], utility=[1], plays=9, sigma=0)

_POLICY = """\
from typing import NamedTuple
import numba
import numpy as np
import capbench
{top}
class State(NamedTuple):
    rng: np.random.Generator
    rounds: np.ndarray
    table: np.ndarray

@{jit}
def select(state, action):
{select}

@{jit}
def update(state, action, reward):
    state.rounds[0] += 1

class Mine(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update)

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.state = State(rng, np.zeros(1, np.int64), {table})
"""


def compiled(select, *, top="", jit="capbench.jit", table="np.ones(3, np.int64)", path="mine.py"):
    """Its `select` starts on line 13, if `top` has no more than one line."""
    body = textwrap.indent(select, "    ")
    return str(write(path, _POLICY.format(select=body, top=top, jit=jit, table=table)))


def copy_of_pc_capul():
    """`mine.py` with the class `Mine`, and all that it imports of the built-ins, as a user's."""
    folder = Path(capbench_policies.__file__).parent
    for name in ("pc_capul", "estimators", "arrays"):
        text = (folder / f"{name}.py").read_text("utf-8").replace("capbench_policies.", "my_")
        text = text.replace("from capbench_policies import ", "import my_estimators as ")
        text = text.partition("\nclass PcCapULOld")[0].replace("PcCapUL", "Mine")
        write("mine.py" if name == "pc_capul" else f"my_{name}.py", text)
    return "mine.py"
