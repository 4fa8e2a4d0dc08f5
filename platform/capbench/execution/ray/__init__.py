"""The back end on Ray: its driver, the task, and the sandbox that a task watches.

It may import the rest of `execution`, which imports nothing from here.
"""
