"""Runs that are submitted to a Ray cluster as jobs.

It may import `api` and all below.
"""
