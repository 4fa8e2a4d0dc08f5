"""A load test that has been read, as plain mappings by arm for tests to compare."""

from pathlib import Path

from capbench_serving.loadtest.choices import Choices
from capbench_serving.loadtest.measurements import read_load_test


def read_files(*paths, **choices):
    return read_load_test([Path(path) for path in paths], Choices(**choices))


def rewards(test):
    return {name: measured.rewards for name, measured in test.arms.items()}


def latencies(test):
    return {name: measured.latencies for name, measured in test.arms.items()}


def errors(test):
    return {name: measured.errors for name, measured in test.arms.items()}
