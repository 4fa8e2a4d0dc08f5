"""Reading scenarios that have changes, environments, metrics or a list of settings."""

import re

import pytest

from capbench import InputError
from capbench.scenario.loading import load_text
from capbench.scenario.overrides import parse_overrides
from commands import QUICK, plugin, write

CHANGING = """\
horizon: 2000
instance:
  capacity: [12, 20, 7]
  utility: [4, 2, 9]
  plays: 45
  sigma: [0.5, 0.5, 2]
  changes:
    - {at: 1000, arm: 2, capacity: 0}
    - {at: 1500, arm: 2, capacity: 7, utility: 8}
    - {every: 250, capacity: {integers: [5, 25]}}
  demand: {every: 10, plays: [20, 45, 30]}
policies: uniform
"""
CURVES = "instance: {curves: {a: {1: 1}, h100: {2: 3}}, plays: 4, sigma: 1, changes: [%s]}\n"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("at: 1500", "at: 2001", r"9: instance.changes\[1\].at: .* after the horizon of 2,000"),
        ("arm: 2, capacity: 0", "arm: 3, capacity: 0", r"8: .*\[0\].arm: there is no arm 3"),
        ("arm: 2, capacity: 0", "arm: big, capacity: 0", r"8: .*no arm 'big'"),
        ("capacity: 0", "capacity: -1", r"8: .*\[0\].capacity: must be at least 0"),
        ("capacity: 0", "scale: 0", r"8: .*\[0\].scale: does not fit these arms"),
        ("capacity: 0", "capcity: 0", r"8: .*Did you mean 'capacity'"),
        (", capacity: 0", "", r"8: instance.changes\[0\]: changes nothing"),
        ("at: 1000, ", "", r"8: .*at: is missing"),
        ("[5, 25]", "[25, 5]", r"10: .*\[2\].capacity.integers: the range is reversed"),
        ("{integers: [5, 25]}", "[5, 25]", r"10: .*write \{choice: \[5, 25\]\}"),
        ("every: 250", "every: 0", r"10: .*every: must be at least 1"),
        ("horizon: 2000", "horizon: 1e9", r"7: instance.changes: makes 4,000,001 .* 1,000,000"),
        ("20, 45, 30", "20, 46", r"11: instance.demand.plays: has 46, above `plays`, which is 45"),
        ("every: 10, ", "", r"11: instance.demand: must have `every` and `plays`"),
        ("0.5, 0.5, 2", "0.5, 2", r"6: instance.sigma: has 2 values, but there are 3 arms"),
        ("policies", "environment: delayed\npolicies", r"12: environment: cannot stand beside"),
        (
            "policies",
            "metrics: [overlod]\npolicies",
            r"12: metrics\[0\]: .*Did you mean 'overload'",
        ),
        ("policies", "metrics: [moves, moves]\npolicies", r"12: metrics\[1\]: a second metric"),
        ("policies", "metrics: {name: moves, better: up}\npolicies", r"12: metrics.better: "),
        ("policies", "settings: {horizon: 1}\npolicies", r"12: settings: must be a list"),
        ("policies", "settings:\n- {}\n- {cost: -1}\npolicies", r"14: settings\[1\].cost: must be"),
        ("policies", "settings: [{cost: 1}]\nsweep: {cost: [2]}\npolicies", r"12: .*is swept too"),
        ("policies", "settings: [{cost: 1}, {cost: 1.0}]\npolicies", r"12: settings: .*twice"),
        (
            "policies",
            "sweep: {environment.a: [1]}\npolicies",
            r"12: .*needs a scenario with an `env",
        ),
        (
            CHANGING,
            "horizon: 9\nenvironment: delayd\npolicies: orch",
            r"2: .*Did you mean 'delayed'",
        ),
        (
            CHANGING,
            "horizon: 9\nenvironment: delayed(delay=-1)\npolicies: orch",
            r"2: .*at least 0",
        ),
        (
            CHANGING,
            "horizon: 9\nenvironment: delayed\nsweep:\n  environment.dely: [1]\npolicies: orch",
            r"4: sweep.environment.dely\[0\]: is not a parameter of Delayed. Did you mean 'delay'",
        ),
        (CHANGING, "horizon: 9\n" + CURVES % "{at: 2, arm: h10, scale: 2}", r"2: .*mean 'h100'"),
    ],
)
def test_a_mistake_gets_its_line_and_cause(old, new, message):
    assert old in CHANGING
    with pytest.raises(InputError, match=r"^s\.yaml:" + message):
        load_text(CHANGING.replace(old, new), "s.yaml")


def ids(text, *sets):
    """Return the ids of a scenario's settings, with `sets` as the values of `--set`."""
    scenario = load_text(text, "s.yaml", parse_overrides(sets))
    return [setting.id for setting in scenario.settings]


def test_changes_demand_and_noise_are_part_of_a_settings_id():
    edits = {"at: 1000": "at: 1001", "25]": "26]", "every: 10": "every: 11", "0.5, 2": "2, 0.5"}
    texts = [CHANGING.replace(old, new) for old, new in edits.items()]
    assert len({ids(text)[0] for text in [CHANGING, *texts]}) == 5


def test_metrics_and_the_way_a_round_is_typed_are_no_part_of_a_settings_id():
    assert ids(CHANGING.replace("1000", "'1e3'") + "metrics: moves") == ids(CHANGING)


def test_one_sigma_for_all_arms_has_the_id_of_that_sigma_for_each():
    assert ids(CHANGING, "sigma=[1, 1, 1]") == ids(CHANGING, "sigma=1")


def test_an_empty_list_of_changes_has_the_id_of_none():
    static = re.sub(r"(?s)  changes.*policies", "policies", CHANGING)
    assert ids(static, "changes=[]") == ids(static)


def test_a_change_has_one_id_whether_it_gives_its_arm_by_name_or_by_place():
    text = "horizon: 9\npolicies: orch\n" + CURVES
    by_name = text % "{at: 2, arm: h100, scale: 2}"
    by_place = text % "{at: 2, arm: 1, scale: 2}"
    assert ids(by_name) == ids(by_place)


def test_an_environments_parameter_counts_by_its_value_even_if_that_is_the_default():
    default_delay = "horizon: 9\npolicies: orch\nenvironment: delayed"
    short_delay = default_delay + "(delay=2)"
    assert ids(short_delay, "environment.delay=5") == ids(default_delay)
    assert ids(short_delay) != ids(default_delay)


LISTED_AND_SWEPT = (
    CHANGING + "settings: [{horizon: 2000, cost: 1}, {horizon: 4000}]\nsweep: {plays: [45, 50]}"
)


def test_a_sweep_multiplies_a_list_of_settings():
    names = [setting.name for setting in load_text(LISTED_AND_SWEPT, "s.yaml").settings]
    assert names == [
        "horizon=2000, cost=1, plays=45",
        "horizon=2000, cost=1, plays=50",
        "horizon=4000, plays=45",
        "horizon=4000, plays=50",
    ]


def test_set_replaces_a_key_in_every_listed_setting():
    assert len(ids(LISTED_AND_SWEPT, "horizon=3000")) == 4
    assert len(ids(LISTED_AND_SWEPT, "horizon=3000", "cost=0")) == 2


def test_a_horizon_too_long_for_a_users_metric_is_refused_before_anything_runs():
    write("m.py", "def mine(trace): return 0")
    with pytest.raises(InputError, match="--set metrics: a metric of your own needs every round"):
        ids(CHANGING, "metrics=m.py", "horizon=2e7")


def test_a_policy_and_an_environment_with_two_modules_of_one_name_are_refused(cli):
    plugin("a/mine.py", select="import shared")
    write("a/shared.py", "A = 1")
    world = """
    import capbench, shared
    def world(rng, horizon):
        return capbench.Instance(capacity=[2], utility=[1], plays=2, sigma=1)
    """
    write("b/world.py", world)
    write("b/shared.py", "B = 1")
    write("s.yaml", "horizon: 60\nenvironment: b/world.py\npolicies: uniform")
    done = cli("run", "s.yaml", "--policy", "a/mine.py", *QUICK, status=2)
    assert "each have a module shared" in done.err
