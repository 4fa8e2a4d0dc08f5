"""From what is stored back to trials: a report that reproduces itself, and the replay of one.

It may import what `runs` may.
"""
