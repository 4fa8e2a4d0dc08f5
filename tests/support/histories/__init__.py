"""Histories of a study, drawn at random, with what its boards must show after each step.

They use only the command line, capbench's public names and MLflow's client, so they run on a
release too.
"""
