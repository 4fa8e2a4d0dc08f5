"""Limits, checks of single values, random streams and the cache's folder.

It may import only `errors`.
"""
