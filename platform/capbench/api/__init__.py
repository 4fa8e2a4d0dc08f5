"""What `import capbench` offers, which the commands call too.

It may import `tuning` and all below.
"""
