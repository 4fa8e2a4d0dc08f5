"""The built-in policies, one file an algorithm. They are found through entry points.

They import only the public names of `capbench`, as a user's policy does.
"""
