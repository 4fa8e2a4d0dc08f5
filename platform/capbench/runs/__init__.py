"""A run from start to end: plan it, check stored trials, play the rest, and publish.

It may import `execution` and all below, and the store.
"""
