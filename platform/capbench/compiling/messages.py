"""Of Numba's long message on code that it cannot compile, the cause and the user's line."""

import linecache
import os
import re
import traceback

from capbench.errors import PluginError

_NOISE = ("Failed in nopython", "Internal error", "During:", "File ", "Enable logging")
# The first that is found in Numba's message gives ours.
_CAUSES = {
    r"capbench: (.*)": r"\1",
    r"NRT required but not|Only accept returning of array passed": (
        "a function with fast=True may not allocate an array"
    ),
    r"No definition for lowering \w+\(.*\)\.(\w+) = ": (
        r"a field cannot be set. Keep \1 in an array, and write \1[:] or \1[0] before the ="
    ),
    r"(?s)operation: unknown operation.*?<function (\S+)": (
        r"it cannot type a value in \1(). If that has a `:=`, assign on the line before"
    ),
    r">>> (\w+)(.{,200})": r"there is no \1 for \2",
}


def _places(error: Exception, text: str) -> list[tuple[str, int]]:
    """The innermost first. Where the message has none, Numba's frames know what they were at."""
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    known = (getattr(frame.f_locals.get("inst"), "loc", None) for frame, _ in frames)
    said = re.findall(r'File "([^"]+)", line ([1-9]\d*):', text)
    return [(file, int(n)) for file, n in said] + [(at.filename, at.line) for at in known if at]


def shortened(error: Exception) -> PluginError:
    """What to raise in place of Numba's error."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    lines = (line.strip() for line in text.splitlines())
    causes = [
        found.expand(ours) for its, ours in _CAUSES.items() if (found := re.search(its, text))
    ]
    causes += [line for line in lines if line and not line.startswith(_NOISE)]
    message = f"Numba cannot compile this: {[*causes, repr(error)][0][:400]}"
    for file, number in _places(error, text):
        if not re.search(r"(^|/)(numba|capbench/(compiling|contracts))/", file):
            path = file if file.startswith("<") else os.path.abspath(file)
            code = linecache.getline(path, number).strip()
            return PluginError(f'{message}\n  File "{path}", line {number}\n    {code}')
    return PluginError(message)
