"""When a long trial is reported, and where in the user's code it stands.

This module travels to Ray's workers by value, and so imports only the standard library.
"""

import re

STATUS_SECONDS = 3  # A long trial is reported this often.
STUCK_SECONDS = 9  # After this long in one round, a trial is asked where it is.

_OUR_FRAME = re.compile(
    r'File ".*/capbench/(execution|simulation|plugins|contracts|compiling)/[\w/]+\.py"'
)
# Python puts these between a caller and an imported module or a decorated function.
_PLUMBING_FRAME = re.compile(r'File "(<frozen|.*/python[\d.]+/contextlib\.py")')
_MOST_FRAMES = 20


def users_lines(stack: list[str]) -> str:
    """Return the frames of a stack that capbench has called, without capbench's own.

    The stack has its outermost frame first, in lines as a traceback has them.
    """
    all_frames = [line for line in stack if line.startswith("  File")]
    frames = [frame for frame in all_frames if not _PLUMBING_FRAME.search(frame)]
    our_places = [place for place, frame in enumerate(frames) if _OUR_FRAME.search(frame)]
    first_place = our_places[0] if our_places else 0
    users_frames = [frame for frame in frames[first_place:] if not _OUR_FRAME.search(frame)]
    return "\n".join(users_frames[:_MOST_FRAMES])
