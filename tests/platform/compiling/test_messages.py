"""A kernel that Numba cannot compile gets a short message, with its line and what to write."""

from typing import NamedTuple

import pytest

from capbench import PluginError, Problem, make_policy
from kernels import compiled

pytestmark = pytest.mark.slow

PROBLEM = Problem(arms=3, plays=9, horizon=1, sigma=1)
TOP = "import math, scipy.special; plain = lambda x: x; LIST = [1]; DICT = {}; TABLE = np.ones(1)"


class Mistake(NamedTuple):
    line: str
    advice: str
    mended: str | None = None  # the line as the advice has it


MISTAKES = [
    Mistake(
        "action[:] = state.rng.beta(a, a)",
        "sample[k] = rng.beta(a[k], ...)",
        "for k in range(len(a)): action[k] = state.rng.beta(a[k], a[k])",
    ),
    Mistake("action[:] = state.rng.normal(a, 1.0)", "rng.normal takes numbers here"),
    Mistake("action[0] = state.rng.integers(3)", "Write `rng.integers(0, n)`"),
    Mistake(
        "action[0] = state.rng.choice(3)",
        "items[rng.integers(0, len(items))]",
        "action[state.rng.integers(0, 3)] = np.searchsorted(np.cumsum(a), state.rng.random())",
    ),
    Mistake("action[:] = state.rng.multinomial(3, a)", "there is no rng.multinomial here"),
    Mistake("action[0] = np.random.default_rng(1).random()", "draw from `state.rng`"),
    Mistake("action[0] = plain(1)", "plain is a plain Python function. Write @capbench.jit"),
    Mistake("action[0] = scipy.special.gammaln(1.0)", "cannot call scipy.special.gammaln"),
    Mistake(
        "action[:] = np.array([x * y for x, y in zip(a, a)])",
        "cannot take a comprehension over zip()",
        "action[:] = np.array([a[k] * a[k] for k in range(len(a))])",
    ),
    Mistake("action[:] = np.array([k for k, _ in enumerate(a)])", "over enumerate()"),
    Mistake("for x, y in zip(a, a, strict=True): pass", "zip takes no `strict`"),
    Mistake(
        "action[0] = sum(x * x for x in a)",
        "square brackets",
        "action[0] = sum([x * x for x in a])",
    ),
    Mistake("action[0] = max(range(3), key=lambda k: a[k])", "write np.argmax"),
    Mistake("for k in reversed(range(3)): action[k] = 1", "range(n - 1, -1, -1)"),
    Mistake("import math", "Move that to the top of the file"),
    Mistake("print(f'{a[0]:.2f}')", "cannot format numbers"),
    Mistake("action[0] = LIST[0]", "the global LIST is a list"),
    Mistake("action[0] = DICT['a']", "DICT is a dict, which a kernel cannot read"),
    Mistake("TABLE[0] += 1", "cannot change a global"),
    Mistake("state = state._replace(table=a)", "cannot replace its state"),
    Mistake("action[0] = nothing", "name 'nothing' is not defined"),
    Mistake("action[0] = self.most", "a kernel has no `self`"),
    Mistake("action[a[0] / 2] = 1", "an index is a float"),
    Mistake("action[0] = a", "an array is stored in one element"),
    Mistake("action[:] = np.zeros(3, dtype=int)", "Write np.int64"),
    Mistake("action[0] = np.ones((2, 2)).mean(axis=0)[0]", "mean cannot take `axis`"),
    Mistake("action[0] = math.log(a)", "For an array, write np.log"),
    Mistake("action[0] = np.lexsort((a,))[0]", "it has no np.lexsort"),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=lambda mistake: mistake.line)
def test_a_mistake_is_shown_with_its_line_and_what_to_write(mistake):
    path = compiled(f"a = state.table\n{mistake.line}", top=TOP)
    with pytest.raises(PluginError) as raised:
        make_policy(path, PROBLEM).select()
    cause, place, code = str(raised.value).splitlines()
    assert mistake.advice in cause
    assert place.endswith('mine.py", line 14')
    assert code.strip() == mistake.line


def test_what_the_advice_says_compiles():
    lines = [mistake.mended for mistake in MISTAKES if mistake.mended]
    path = compiled("\n".join(["a = state.table", *lines]), top=TOP)
    assert make_policy(path, PROBLEM).select().tolist() == [3, 1, 1]
