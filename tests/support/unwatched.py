"""Code by which a test steers or observes a plugin, and which is to be no input of its trials."""

import textwrap


def unwatched(code):
    """Return plugin code that runs some lines in a thread, where capbench cannot see them read.

    A file that a test makes a plugin wait for, or a variable that tells nodes apart, would
    otherwise keep trials from being reused, or stop the run.
    """
    lines = [
        "from concurrent.futures import ThreadPoolExecutor",
        "capbench.reads_only()",
        "def out_of_sight():",
        textwrap.indent(code.strip("\n"), "    "),
        "ThreadPoolExecutor(1).submit(out_of_sight).result()",
    ]
    return "\n".join(lines)
