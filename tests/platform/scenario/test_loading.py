"""A mistake in a scenario is refused with its file, line, key and cause."""

import pytest

from capbench import InputError
from scenario_text import CLEAN, edited


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizn", r"1: horizn: is not a key here. Did you mean 'horizon'"),
        ("sigma", "sigam", r"9: instance.sigam: .*'sigma'"),
        ("pc-capul", "pc-capol", r"11: policies\[0\].name: .*Did you mean 'pc-capul'"),
        ("delta", "detla", r"11: policies\[0\].params.detla: .*'delta'"),
        ("delta: 0.001", "delta: 3", r"11: .*at most 0.5"),
        ("delta: 0.001", "estimator: tihgt", r"11: .*estimator: must be 'tight' or 'wang'"),
        ("delta: 0.001", "delta: 0,001", r"11: .*comma"),
        ("sigma: 0.5", "sigma: 0,5", r"9: instance.sigma: .*with a point"),
        ("ratio: 1.1", "ratio: 1,1", r"7: instance.plays: .*with a point"),
        ("{uniform: [1, 11]}", "[0,5, 2]", r"6: instance.utility: .*with a point"),
        ("{ratio: 1.1}", "1.1", r"7: .*\{ratio: 1.1\}"),
        ("{ratio: 1.1}", "{ratio: 1e6}", r"7: instance.plays: must be at most"),
        ("[10, 20]", "[20, 10]", r"5: instance.capacity.integers: .*reversed. Write \[10, 20\]"),
        ("{integers: [10, 20]}", "10..20", r"5: .*\{integers: \[10, 20\]\}"),
        ("integers", "uniform", r"5: instance.capacity.uniform: is no way to draw"),
        ("seeds: 5", "seeds: 9..3", r"2: seeds: .*reversed"),
        ("seeds: 5", "seeds: [1, 1]", r"2: seeds: holds 1 twice"),
        ("seeds: 5", "seeds: 0", r"2: seeds: must be at least 1"),
        ("seeds: 5", "seeds: 1,000", r"2: seeds: .*without a comma"),
        ("{uniform: [1, 11]}", "[1, 2]", r"6: instance.utility: has 2 values, but arms gives 3"),
        ("sigma: 0.5", "sigma: .nan", r"9: instance.sigma: must be a finite"),
        ("sigma: 0.5", "sigma: NaN", r"9: instance.sigma: must be a number"),
        ("sigma: 0.5", "sigma: -0.5", r"9: instance.sigma: must be at least 0"),
        ("sigma: 0.5", "sigma: true", r"9: instance.sigma: must be a number"),
        ("  sigma: 0.5\n", "", r"3: instance.sigma: is missing"),
        ("horizon: 2000\n", "", r"1: horizon: is missing"),
        ("cost: 0.001", "cost:", r"8: instance.cost: has no value"),
        ("2000", "2000.5", r"1: horizon: must be a whole number"),
        ("2000", "1e13", r"1: horizon: must be at most"),
        ("arms: 3", "arms: 1e9", r"4: instance.arms: must be at most 10,000"),
        ("seeds: 5", "seeds: 0..1e15", r"2: seeds: may number at most"),
        ("0.001}}\n", "0.001}}\n  - pc-capul(delta=0.001)\n", r"12: .*second entry has the label"),
        ("policies:", "sweep: {instance.arm: [1]}\npolicies:", r"10: .*'instance.arms'"),
        (
            "policies:",
            "sweep:\n  arms:\n  - 2\n  - 0\npolicies:",
            r"13: sweep.arms\[1\]: .*at least 1",
        ),
        ("policies:", "sweep: {arms: [2, 2.0]}\npolicies:", r"10: sweep: .*twice"),
        ("policies:", "sweep: {arms: 2}\npolicies:", r"10: sweep.arms: must be a list"),
        (CLEAN, "", r"1: is empty"),
        (CLEAN, "# nothing\n", r"1: is empty"),
        (CLEAN, "- 1\n", r"1: must be a mapping"),
        ("0.001}}", "0.001}, resources: {memory: lots}}", r"11: .*resources.memory: .*4GB"),
    ],
)
def test_a_mistake_gets_its_file_line_key_and_cause(old, new, message):
    with pytest.raises(InputError, match=r"^s\.yaml:" + message):
        edited(old, new)
