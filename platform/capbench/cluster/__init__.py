"""Submitting runs to a cluster through Ray Jobs."""
