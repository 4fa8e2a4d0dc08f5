"""Scenario files: from YAML to settings and policies."""
