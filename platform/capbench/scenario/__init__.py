"""Scenario files: from YAML to settings and policies, and back.

It may import `plugins`, `worlds` and all below.
"""
