"""A plugin's code in a form that can be hashed, sent to a worker and loaded there.

It may import `compiling` and all below.
"""
