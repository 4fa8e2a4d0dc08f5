import codecs
import tracemalloc
from pathlib import Path

import pytest

from capbench import InputError
from capbench.parsing.notation import parse_seeds
from capbench.scenario.catalog import bundled
from capbench.scenario.loading import Overrides, load_all, load_text
from capbench.scenario.overrides import parse_overrides
from commands import plugin, write

CLEAN = """\
horizon: 2000
seeds: 5
instance:
  arms: 3
  capacity: {integers: [10, 20]}
  utility: {uniform: [1, 11]}
  plays: {ratio: 1.1}
  cost: 0.001
  sigma: 0.5
policies:
  - {name: pc-capul, params: {delta: 0.001}}
"""


def meaning(scenario):
    policies = [(policy.label, policy.version) for policy in scenario.policies]
    return [setting.id for setting in scenario.settings], policies, list(scenario.seeds)


def changed(old, new, sets=None):
    assert old in CLEAN
    return load_text(CLEAN.replace(old, new), "s.yaml", parse_overrides(sets))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[
            ("2000", form)
            for form in ("2e3", "2_000", "2000.0", '"2000"', "2E+3", "+2000", "02000")
        ],
        *[("0.001", form) for form in ("1e-3", "'0.001'", ".001", "1.0E-03")],
        *[("pc-capul", form) for form in ("PC-CapUL", "pc_capul", '" pc-capul "')],
        *[
            ("seeds: 5", f"seeds: {form}")
            for form in ("0..4", "[4, 0..3]", "'5'", "5.0", "0,1,2,3,4")
        ],
        ("\n  - {name: pc-capul, params: {delta: 0.001}}", " pc-capul(delta=1e-3)"),
        ("\n  - {name", " {name"),
        ("  cost: 0.001\n  sigma: 0.5", "  <<: [{cost: 0.001}, {cost: 9, arms: 7, sigma: 0.5}]"),
        ("0.001\n  sigma: 0.5", "0.001\n  sigma: &s 0.5\n  assumed_sigma: *s\n  noise: Gaussian"),
        ("horizon", "---\n# a comment\nhorizon"),
        ("\n", " \t\n"),
        (": ", ":\u00a0"),
        ("[1, 11]", "[1,11]"),
        ("  arms: 3\n", "  arms: 3\n  seed: null\n"),
    ],
)
def test_other_ways_to_type_it_mean_the_same(old, new):
    assert meaning(changed(old, new)) == meaning(load_text(CLEAN, "s.yaml"))


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.encode(),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.encode("utf-16-be"),
        CLEAN.encode("utf-16-le"),
        CLEAN.encode("utf-32"),
        f"# café\n{CLEAN}".encode("cp1252"),
    ],
)
def test_other_ways_to_save_it_mean_the_same(content):
    Path("mes scénarios").mkdir()
    Path("mes scénarios/été 1.yml").write_bytes(content)
    (scenario,) = load_all(["mes scénarios"], Overrides())
    assert scenario.name == "été 1"
    assert meaning(scenario) == meaning(load_text(CLEAN, "s.yaml"))


@pytest.mark.parametrize("text", ["cost in €", "σ=0.5", "müller™", "a\u200bb"])
def test_utf_8_is_read_as_utf_8_however_odd_it_looks(text):
    Path("s.yaml").write_bytes(f"description: {text}\n{CLEAN}".encode())
    assert load_all(["s.yaml"], Overrides())[0].description == text


def test_a_file_that_is_not_unicode_is_never_read_without_a_word(caplog):
    text = f"description: café σ\n{CLEAN}".encode()
    for content, said in ((text, ""), (text + b"# it\x92s", "s.yaml was read as cp1252")):
        Path("s.yaml").write_bytes(content)
        (scenario,) = load_all(["s.yaml"], Overrides())
        assert said in caplog.text and (scenario.description == "café σ") == (not caplog.text)


@pytest.mark.parametrize(
    "text", ["horizon=2e3", "horizon = 2_000", "cost=1e-3", "instance.arms='3'"]
)
def test_set_reads_numbers_as_a_file_does(text):
    assert meaning(changed("", "", [text])) == meaning(load_text(CLEAN, "s.yaml"))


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
        (
            "  cost: 0.001",
            "  cost: 0.001\n  cost: 2",
            r"9: instance.cost: is given twice; .* line 8",
        ),
        ("  cost", "\tcost", r"8: .*tabs"),
        ("sigma: 0.5", "sigma:\t0.5", r"9: .*tabs"),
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
        ("[10, 20]}", "[10, 20}", r"5: not valid YAML"),
        ("0.001}}\n", "0.001}}\n  - pc-capul(delta=0.001)\n", r"12: .*second entry has the label"),
        ("policies:", "sweep: {instance.arm: [1]}\npolicies:", r"10: .*'instance.arms'"),
        (
            "policies:",
            "sweep:\n  arms:\n  - 2\n  - 0\npolicies:",
            r"13: sweep.arms\[1\]: .*at least 1",
        ),
        ("policies:", "sweep: {arms: [2, 2.0]}\npolicies:", r"10: sweep: .*twice"),
        ("policies:", "sweep: {arms: 2}\npolicies:", r"10: sweep.arms: must be a list"),
        ("2000", "!!python/object/apply:os.getpid []", r"1: horizon: YAML tags"),
        ("policies:", "---\npolicies:", r"11: a file holds one scenario"),
        (CLEAN, "", r"1: is empty"),
        (CLEAN, "# nothing\n", r"1: is empty"),
        (CLEAN, f"```yaml\n{CLEAN}```\n", r"1: this is a Markdown fence"),
        (CLEAN, "- 1\n", r"1: must be a mapping"),
        ("0.001}}", "0.001}, resources: {memory: lots}}", r"11: .*resources.memory: .*4GB"),
    ],
)
def test_a_mistake_gets_its_file_line_key_and_cause(old, new, message):
    with pytest.raises(InputError, match=r"^s\.yaml:" + message):
        changed(old, new)


BOMB = "a: &a0 [x, x]\n" + "".join(f"k{n}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(15))
WIDE = list(range(1, 200))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BOMB, "aliases expanded"),
        ("a: " + "[" * 100_000, "nested more than 20"),
        ("a: &a [*a]", "nested more than 20"),
        ("#" * 2**21, "larger than"),
        (f"{CLEAN}sweep: {{arms: {WIDE}, cost: {WIDE}, sigma: {WIDE}}}", "7,880,599 settings"),
        (CLEAN.replace("seeds: 5", "seeds: 1e7") + "sweep: {arms: [1, 2]}", "20,000,000 trials"),
    ],
    ids=["aliases", "nesting", "cycle", "size", "settings", "trials"],
)
def test_past_a_limit_the_refusal_takes_little_memory(text, message):
    load_text(CLEAN, "s.yaml")
    write("big.yaml", text)
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        load_all(["big.yaml"], Overrides())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_a_ratio_is_rounded_up_exactly():
    for capacity, plays in ((100, 330), (101, 334)):
        scenario = changed("{integers: [10, 20]}", str(capacity))
        assert scenario.settings[0].family.instance(0).plays == plays


@pytest.mark.parametrize("label", ["no", "1.10", "null", "2024-01-01", "true"])
def test_a_label_stays_text(label):
    assert changed("params:", f"label: {label}, params:").policies[0].label == label


def test_draws_keep_to_their_kind():
    def drawn(utility):
        family = changed("{uniform: [1, 11]}", utility, ["arms=4000"]).settings[0].family
        return family.instance(0)

    assert set(drawn("1").capacity) == set(range(10, 21))
    assert set(drawn("{choice: [0.5, 7]}").utility) == {0.5, 7}
    logs = sorted(drawn("{loguniform: [1, 10000]}").utility)
    assert (logs[0] >= 1, logs[-1] <= 10_000, logs[2000]) == (
        True,
        True,
        pytest.approx(100, rel=0.3),
    )


def test_an_instance_seed_fixes_the_instance():
    family = changed("  arms: 3", "  arms: 3\n  seed: 7").settings[0].family
    usual = load_text(CLEAN, "s.yaml").settings[0].family
    assert family.instance(0) == family.instance(1) == usual.instance(7) != usual.instance(0)


def test_sweeps_make_a_grid_and_set_replaces_one_side():
    grid = "sweep: {instance.arms: [2, 4], horizon: [10, 1e2]}\npolicies:"
    names = [setting.name for setting in changed("policies:", grid).settings]
    assert names == [f"arms={arms}, horizon={horizon}" for arms in (2, 4) for horizon in (10, 100)]
    narrowed = changed("policies:", grid, ["arms=3"]).settings
    assert [(s.family.arms, s.horizon) for s in narrowed] == [(3, 10), (3, 100)]
    assert len(changed("", "", ["sweep.cost=[0, 1, 2]"]).settings) == 3
    with pytest.raises(InputError, match=r"^--set instance\.arms: must be at least 1"):
        changed("", "", ["arms=0"])


def test_every_value_that_defines_a_setting_changes_its_id():
    sets = ["horizon=5", "arms=2", "capacity=3", "utility=2", "plays=99", "cost=1", "sigma=1"]
    sets += ["reward=per-play", "noise=uniform", "assumed_sigma=2", "seed=0", "name=other"]
    ids = [changed("", "", [text]).settings[0].id for text in sets]
    assert len(set(ids)) == len(sets)
    assert ids[-1] == load_text(CLEAN, "s.yaml").settings[0].id


def test_policies_are_swept_labelled_and_found_beside_the_scenario():
    plugin("lab/mine.py")
    more = "  - {name: mine.py, sweep: {level: [1, 2e0]}, resources: {cpus: 2, memory: 4GB}}\n"
    more += "  - {name: 'mine:Mine', label: m, sweep: {level: [2]}}\n"
    (scenario,) = load_all([write("lab/s.yaml", CLEAN + more)], Overrides())
    labels = ["pc-capul(delta=0.001)", "Mine(level=1)", "Mine(level=2)", "m(level=2)"]
    assert [policy.label for policy in scenario.policies] == labels
    assert scenario.policies[2].version == scenario.policies[3].version
    assert scenario.policies[1].resources.memory == 4 * 10**9
    assert scenario.trials == 15


def test_policy_adds_one_and_only_keeps_just_those():
    def labels(*policies, only=False):
        scenario = load_all(["paper/sample-complexity"], Overrides(policies=policies, only=only))[0]
        return [policy.label for policy in scenario.policies]

    assert labels("uniform", "Uniform") == ["act-inf-cap", "act-inf-cap(estimator=wang)", "uniform"]
    assert labels("act-inf-cap", "orch(delta=.1)", only=True) == [
        "act-inf-cap",
        "orch(delta=0.1)",
    ]
    with pytest.raises(InputError, match="--only needs"):
        labels(only=True)


def test_seeds():
    assert list(parse_seeds("1000..1002")) == [1000, 1001, 1002]
    assert list(parse_seeds(range(9, 2, -3))) == [3, 6, 9]
    assert list(parse_seeds("3,")) == list(parse_seeds("[3]")) == [3]


def test_every_bundled_scenario_loads_and_says_what_it_is_for():
    suites = ["quickstart", "paper", "stress", "llm-serving", "worlds", "changing", "queues"]
    scenarios = load_all(suites, Overrides())
    assert sorted(scenario.name for scenario in scenarios) == sorted(bundled())
    assert all(scenario.description for scenario in scenarios)
    with pytest.raises(InputError, match="Did you mean 'paper/arms'"):
        load_all(["paper/arm"], Overrides())
