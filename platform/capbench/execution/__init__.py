"""Playing trials in batches, in this process or on Ray.

It may import `scenario`, `simulation` and all below, and never the store.
"""
