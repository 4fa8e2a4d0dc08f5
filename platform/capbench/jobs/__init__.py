"""Runs that are submitted to a Ray cluster as jobs.

On the submitter's machine, `submission` gathers what a job needs, `upload` lays it out as a folder,
and `dashboard` hands that to the cluster. On the head, `start` checks the Python, and `entrypoint`
does the run.

This package may import `api` and all below.
"""
