"""These are the built-in policies, which capbench finds through entry points.

They import only the public names of `capbench`, as a user's policy does. To change one, copy its
file together with the files of this package that it imports.
"""
