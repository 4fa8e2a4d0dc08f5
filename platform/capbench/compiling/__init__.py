"""All that knows Numba: `capbench.jit`, the cache of compiled code, and calls into that code.

It may import `common`. Importing `jit` or `binding` does not import Numba, which takes a while.
"""
