"""A flag that takes one value may be repeated, but only with that value."""

import os

import pytest

from commands import (
    scenario,
)


@pytest.mark.parametrize(
    "words",
    [
        "run tiny.yaml --tracking-uri a --tracking-uri=b",
        "run tiny.yaml --seeds 1 --seeds 2",
        "run tiny.yaml --trial-runs --no-trial-runs",
        "export -oa.csv --output b.csv",
        "jobs list --address http://127.0.0.1:1 --address http://127.0.0.1:2",
    ],
)
def test_a_flag_with_two_values_is_an_error(cli, words):
    scenario()
    assert "is given twice" in cli(*words.split(), status=2).err
    assert os.listdir() == ["tiny.yaml"]


def test_a_flag_may_be_repeated_with_one_value(cli):
    flags = ["--seeds", 2, "--seeds=2", "--dry-run", "--dry-run"]
    policies = ["--policy", "orch", "--policy", "cap-ts"]
    assert cli("run", scenario(), *flags, *policies).out.endswith("8 trials would run.\n")
