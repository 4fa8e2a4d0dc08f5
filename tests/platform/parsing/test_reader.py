"""YAML means the same however it is typed, and a text that would grow too large is refused."""

import tracemalloc

import pytest

from capbench import InputError
from capbench.scenario.loading import Overrides, load_all
from commands import write
from scenario_text import CLEAN, clean, edited, meaning

HORIZONS = ["2e3", "2_000", "2000.0", '"2000"', "2E+3", "+2000", "02000"]
SEEDS = ["0..4", "[4, 0..3]", "'5'", "5.0", "0,1,2,3,4"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[("2000", form) for form in HORIZONS],
        *[("0.001", form) for form in ("1e-3", "'0.001'", ".001", "1.0E-03")],
        *[("pc-capul", form) for form in ("PC-CapUL", "pc_capul", '" pc-capul "')],
        *[("seeds: 5", f"seeds: {form}") for form in SEEDS],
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
    assert meaning(edited(old, new)) == meaning(clean())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "  cost: 0.001",
            "  cost: 0.001\n  cost: 2",
            r"9: instance.cost: is given twice; .* line 8",
        ),
        ("  cost", "\tcost", r"8: .*tabs"),
        ("sigma: 0.5", "sigma:\t0.5", r"9: .*tabs"),
        ("[10, 20]}", "[10, 20}", r"5: not valid YAML"),
        ("2000", "!!python/object/apply:os.getpid []", r"1: horizon: YAML tags"),
        ("policies:", "---\npolicies:", r"11: a file holds one scenario"),
        (CLEAN, f"```yaml\n{CLEAN}```\n", r"1: this is a Markdown fence"),
    ],
)
def test_a_mistake_in_the_yaml_gets_its_file_line_and_cause(old, new, message):
    with pytest.raises(InputError, match=r"^s\.yaml:" + message):
        edited(old, new)


# Each of 15 lists holds the one before it nine times.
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
    clean()  # What the first load imports must not count.
    write("big.yaml", text)
    tracemalloc.start()
    with pytest.raises(InputError, match=message):
        load_all(["big.yaml"], Overrides())
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 10**7
