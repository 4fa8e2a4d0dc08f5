"""Of the stack of a trial that stands still, only the user's part is shown."""

from capbench.execution.long_trials import users_lines


def test_neither_our_frames_nor_pythons_plumbing_are_shown():
    users_frames = [
        '  File "/lab/mine.py", line 12 in select',
        '  File "/lab/contextlib.py", line 3 in wait',
        '  File "/usr/lib/python3.11/queue.py", line 171 in get',
    ]
    stack = [
        '  File "/lab/study.py", line 5 in <module>',
        '  File "/site-packages/capbench/execution/playing.py", line 40 in play',
        '  File "/usr/lib/python3.11/contextlib.py", line 81 in inner',
        '  File "/site-packages/capbench/simulation/simulator.py", line 160 in run_trial',
        '  File "<frozen importlib._bootstrap>", line 241 in _call_with_frames_removed',
        *users_frames,
    ]
    assert users_lines(stack).splitlines() == users_frames
