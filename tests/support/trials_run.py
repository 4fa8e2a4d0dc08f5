"""Reading from a command's messages what it ran, and how it says to run a trial again."""

import re
import shlex


def trials_run(done):
    """Return the number of trials that a finished `capbench run` played."""
    notice = re.search(r"Running ([\d,]+) trial", done.err)
    if notice is None:
        return 0
    return int(notice[1].replace(",", ""))


def arguments_of(command):
    """Return the words of a printed command, without the `capbench` that it starts with."""
    return shlex.split(command)[1:]


def debugger_arguments(done):
    """Return the arguments that a failed run gives for playing its failure in the debugger."""
    return arguments_of(re.search(r"debugger:\n +(.*)", done.err)[1])
