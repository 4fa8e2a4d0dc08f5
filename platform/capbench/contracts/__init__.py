"""What a policy and an environment must be, in Python or compiled, and what a policy is told.

It may import `compiling` and `common`.
"""
