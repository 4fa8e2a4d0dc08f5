"""Seeing which files, variables and libraries a user's plugin reads while it plays.

It may import the rest of `plugins`, and all below.
"""
