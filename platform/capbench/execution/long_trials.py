"""When a long trial is reported, and where in the user's code it stands.

It travels to Ray's workers by value, and so imports only the standard library.
"""

import re

STATUS_SECONDS = 3  # between reports on a long trial
STUCK_SECONDS = 9  # in one round, after which a trial is asked where it is


def users_lines(stack: list[str]) -> str:
    """Of a stack's lines, outermost first, those below capbench's last call of a plugin."""
    ours = re.compile(
        r'File ".*/capbench/(execution|simulation|plugins|contracts|compiling)/[\w/]+\.py"'
    )
    lines = [line for line in stack if line.startswith("  File") and "<frozen" not in line]
    first = next((place for place, line in enumerate(lines) if ours.search(line)), 0)
    return "\n".join([line for line in lines[first:] if not ours.search(line)][:20])
