"""From the name of a plugin to its code, its checked parameters and its version.

It may import `contracts`, `parsing` and all below.
"""
