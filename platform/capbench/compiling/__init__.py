"""Numba: `capbench.jit`, the cache of compiled code, and calls into it.

It may import `common`.
"""
