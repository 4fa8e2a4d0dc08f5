"""What to write in place of the things that Numba cannot compile and that newcomers often try."""

import re
from typing import NamedTuple


class Advice(NamedTuple):
    """A pattern to search for in Numba's message, and our text, which may use its groups."""

    pattern: str
    text: str


_A_DRAW = r">>> NumPyRandomGeneratorType_"

# The first that matches is shown, so special cases come before general ones.
_ADVICE = (
    Advice(r"capbench: (.*)", r"\1"),
    Advice(
        r"NRT required but not|Only accept returning of array passed",
        "a function with fast=True may not allocate an array. Keep the array in the state, "
        "or leave out fast=True",
    ),
    # Draws
    Advice(
        _A_DRAW + r"(\w+)\(NumPyRandomGeneratorType, [^\n]*array\(",
        r"rng.\1 takes numbers here, and not arrays. Draw one at a time: "
        r"`for k in range(len(a)): sample[k] = rng.\1(a[k], ...)`",
    ),
    Advice(
        _A_DRAW + r"integers\(NumPyRandomGeneratorType, [^,\n]*\)\n",
        "rng.integers needs both ends here. Write `rng.integers(0, n)`",
    ),
    Advice(
        r"Unknown attribute 'choice' of type NumPyRandomGeneratorType",
        "there is no rng.choice here. Write `items[rng.integers(0, len(items))]`, or with "
        "probabilities `np.searchsorted(np.cumsum(p), rng.random() * p.sum())`",
    ),
    Advice(
        r"Unknown attribute '(\w+)' of type NumPyRandomGeneratorType",
        r"there is no rng.\1 here. Build it from draws of single numbers, such as rng.random, "
        "rng.binomial and rng.gamma",
    ),
    Advice(
        r"Unknown attribute '(default_rng|Generator|RandomState)' of type Module",
        "a kernel cannot make a generator. Put the constructor's `rng` in the state, "
        "and draw from `state.rng`",
    ),
    # Python that Numba lacks
    Advice(
        r">>> length_of_iterator\((\w+)",
        r"np.array cannot take a comprehension over \1(). Write "
        "`np.array([a[k] * b[k] for k in range(len(a))])`, or a `for` loop that fills an array",
    ),
    Advice(
        r"yield in a closure",
        "it has no generator expressions. Put the expression in square brackets, "
        "as in `sum([x * x for x in a])`",
    ),
    Advice(
        r"Cannot capture the non-constant value",
        "a lambda that uses local variables cannot be passed on. In place of `key=`, "
        "write np.argmax or np.argsort on an array of the keys",
    ),
    Advice(
        r"Unknown attribute 'add' of type \w*iter", "it has no set comprehensions. Write set([...])"
    ),
    Advice(
        r"Untyped global name 'reversed'",
        "it has no reversed(). Write `a[::-1]`, or `range(n - 1, -1, -1)`",
    ),
    Advice(r"opcode \(IMPORT_NAME\)", "a kernel cannot import. Move that to the top of the file"),
    Advice(
        r"format spec in f-strings",
        "a kernel cannot format numbers. Write `print('mean', x)`",
    ),
    Advice(
        r">>> exception_match",
        "a kernel can only write `except Exception:`. Test for the case with an `if`",
    ),
    Advice(
        r"(?s)operation: unknown operation.*?<function (\S+)",
        r"it cannot type a value in \1(). If that has a `:=`, assign on the line before",
    ),
    # Values that cannot change
    Advice(
        r"No definition for lowering \w+\(.*\)\.(\w+) = ",
        r"a field cannot be set. Keep \1 in an array, and write \1[:] or \1[0] before the =",
    ),
    Advice(
        r"Unknown attribute '_replace'",
        "a kernel cannot replace its state. Keep what changes in arrays, "
        "and write `state.count[0] += 1`",
    ),
    Advice(
        r"opcode \(STORE_GLOBAL\)|>>> setitem\(readonly array",
        "a kernel cannot change a global, or what it observes. "
        "Keep what changes in an array in the state",
    ),
    Advice(
        r"The use of a reflected (list|set).* variable '(\w+)' in globals",
        r"the global \2 is a \1, which a kernel cannot read. Make it a tuple or an array",
    ),
    # Types
    Advice(
        r">>> [gs]etitem\(array\([^)]*\), (array\()?float",
        "an index is a float. Write `int(k)`, or divide with `//`",
    ),
    Advice(
        r">>> setitem\(array\(\w+, 1d, \w\), (Literal\[int\]\(-?\d+\)|u?int\d+), array\(",
        "an array is stored in one element. Pick one of its numbers, or write `[:]` before the =",
    ),
    Advice(
        r">>> (\w+)\([^\n]*Function\(<class '(int|bool)'>\)",
        r"\1 needs one of NumPy's types here, and not `\2`. Write np.int64 or np.bool_",
    ),
    Advice(
        r">>> (?:array_)?(\w+)\(array\([^\n]*axis=",
        r"\1 cannot take `axis` with these arguments here. Write a loop over the rows or columns",
    ),
    Advice(
        r"(?s)Function\(<built-in function (log\w*|exp|sqrt|floor|ceil)>\).*?>>> \1\(array",
        r"math.\1 takes one number. For an array, write np.\1",
    ),
    Advice(
        r"Cannot unify (.*?) and (.*?) for '([A-Za-z_]\w*)",
        r"\3 is \1 in one place and \2 in another. Give it one type, or use two names",
    ),
    Advice(
        r"variable '(\w+)', have imprecise type: list",
        r"nothing shows what the empty list \1 will hold. Append to it, or use np.empty",
    ),
    # The rest of what Numba lacks
    Advice(
        r"Use of unsupported NumPy function 'numpy\.([\w.]+)'",
        r"it has no np.\1. Write it with a loop, or call it in the constructor",
    ),
    Advice(
        _A_DRAW + r"(\w+)\(NumPyRandomGeneratorType(?:, )?(.{,200})", r"there is no rng.\1 for (\2"
    ),
    Advice(r">>> (\w+)(.{,200})", r"there is no \1 for \2"),
)


def advice_for(message: str) -> str | None:
    """Return what to tell a user in place of one of Numba's messages, if we know its kind."""
    for advice in _ADVICE:
        match = re.search(advice.pattern, message)
        if match:
            return match.expand(advice.text)
    return None
