"""Places, their ranges, and the test behind them."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import capbench
from capbench_tracking.boards.places import TOO_FEW_SEEDS, places
from commands import QUICK, write
from made_up import put

pytestmark = pytest.mark.usefixtures("no_figures")
BOARDS = 2000  # in a simulation


def ranges(scores):
    """Return each row's place, best place and worst place."""
    return [(row.place, row.best, row.worst) for row in places(np.array(scores, float))]


def ranks(scores):
    return [row.rank for row in places(np.array(scores, float))]


def separates_any(scores):
    return any(row.best > 1 for row in places(scores))


def collapses(rng, size):
    """Draw regrets of which one in ten is enormous."""
    return rng.uniform(30, 50, size) + 1e5 * (rng.random(size) < 0.1)


def assert_at_most_5_percent(wrong, count):
    assert stats.binomtest(wrong, count, 0.05, "greater").pvalue > 0.01


@pytest.mark.parametrize(
    ("policies", "seeds"), [(2, 10), (2, 20), (2, 60), (4, 10), (12, 10), (6, 30), (4, 300)]
)
@pytest.mark.parametrize(
    "law",
    [np.random.Generator.standard_normal, lambda rng, size: rng.lognormal(0, 2, size), collapses],
    ids=["normal", "lognormal", "collapses"],
)
@pytest.mark.slow
def test_equal_policies_are_separated_in_at_most_5_percent(law, policies, seeds):
    rng = np.random.default_rng(0)
    instances = rng.uniform(100, 900, (BOARDS, 1, seeds))
    boards = instances + law(rng, (BOARDS, policies, seeds))
    assert_at_most_5_percent(sum(map(separates_any, boards)), BOARDS)


def separates_within(group, first_place, last_place):
    """A range that leaves out a place of its own group has separated two that are alike."""
    return any(row.best > first_place or row.worst < last_place for row in group)


@pytest.mark.parametrize("seeds", [8, 10, 25])
@pytest.mark.parametrize("law", [lambda rng, size: rng.lognormal(0, 1.5, size), collapses])
@pytest.mark.slow
def test_the_5_percent_hold_where_only_some_policies_are_alike(law, seeds):
    rng = np.random.default_rng(1)
    scales = np.array([1, 1, 1, 1e7, 1e7, 1e14, 1e14, 1e14])[:, None]
    wrong = 0
    for _ in range(BOARDS):
        rows = places(scales * law(rng, (8, seeds)))
        wrong += (
            separates_within(rows[:3], 1, 3)
            or separates_within(rows[3:5], 4, 5)
            or separates_within(rows[5:], 6, 8)
        )
    assert_at_most_5_percent(wrong, BOARDS)


@pytest.mark.parametrize("parameter_matters", [True, False])
@pytest.mark.slow
def test_the_5_percent_hold_with_sweeps_too(parameter_matters):
    boards = np.random.default_rng(0).lognormal(0, 1, (BOARDS, 6, 14))
    if not parameter_matters:
        boards[:, 1:] = boards[:, 1:2]
    assert_at_most_5_percent(sum(map(separates_any, boards)), BOARDS)


def pairs_separated_by_brute_force(scores):
    """Follow Westfall and Young's procedure on all flips. The rows are best first."""
    policies, seeds = scores.shape
    flips = np.array(list(itertools.product((1, -1), repeat=seeds)))  # The first changes nothing.
    flipped = {}
    for ahead, behind in itertools.combinations(range(policies), 2):
        difference = scores[behind] - scores[ahead]
        flipped[ahead, behind] = np.abs(flips @ difference) / np.linalg.norm(difference)
    weakest_first = sorted(flipped, key=lambda pair: flipped[pair][0])

    largest = 0
    p_values = {}
    for pair in weakest_first:
        largest = np.maximum(largest, flipped[pair])
        p_values[pair] = np.mean(largest >= flipped[pair][0] - 1e-9)
    return list(itertools.takewhile(lambda pair: p_values[pair] <= 0.05, reversed(weakest_first)))


@pytest.mark.parametrize(("policies", "seeds"), [(3, 7), (5, 8), (5, 11), (40, 12)])
def test_the_ranges_are_those_of_westfall_and_youngs_procedure_by_brute_force(policies, seeds):
    rng = np.random.default_rng(3)
    for _ in range(10):
        scores = rng.uniform(0, 9, (policies, 1)) + rng.exponential(1, (policies, seeds))
        scores = scores[np.argsort(scores.mean(axis=1))]
        separated = pairs_separated_by_brute_force(scores)
        expected = []
        for row in range(policies):
            clearly_better = sum(behind == row for _, behind in separated)
            clearly_worse = sum(ahead == row for ahead, _ in separated)
            expected.append((row + 1, 1 + clearly_better, policies - clearly_worse))
        assert ranges(scores) == expected


def test_a_winner_by_three_times_stands_alone_among_twelve_rows_on_ten_seeds():
    rng = np.random.default_rng(0)
    for _ in range(100):
        scores = np.array([1] + [3] * 11)[:, None] * rng.normal(100, 10, (12, 10))
        assert ranges(scores)[0] == (1, 1, 1)


def test_ablations_and_labels_do_not_blur_a_board(cli, store):
    rng = np.random.default_rng(0)
    regrets = [(rng.normal(100, 10, 10) * times).tolist() for times in (1, 3, 9, 27, 81, 401) * 2]
    put({"x": dict(zip("abcdefgh", regrets[:6] + regrets[7:9], strict=True))}, seeds=10)
    board = capbench.load().leaderboard().set_index("policy")
    assert board.loc["a", ["place_worst", "rank"]].tolist() == [1, 1]
    assert "†" not in cli("leaderboard", "--matrix").out
    for name, labels in {"sweep": [f"e(x={n})" for n in range(6)], "apart": "uvwxyz"}.items():
        put({"x": dict(zip(labels, regrets[:6], strict=True))}, seeds=10, scenario=name)
        board = capbench.load(name).leaderboard()
        assert board["place_best"].tolist() == board["place_worst"].tolist() == [1, 2, 3, 4, 5, 6]


def test_the_order_of_the_rows_does_not_matter():
    rng = np.random.default_rng(0)
    for _ in range(20):
        scores = rng.integers(0, 4, (7, 1)) + rng.integers(0, 3, (7, 15)).astype(float)
        order = rng.permutation(7)
        assert places(scores[order]) == [places(scores)[row] for row in order]


def test_every_table_says_when_the_seeds_are_too_few(cli, store):
    put({setting: {"a": [1] * 5, "b": [401] * 5} for setting in "xy"}, seeds=5)
    for command in (
        ["leaderboard"],
        ["leaderboard", "--overall"],
        ["leaderboard", "--matrix"],
        ["compare", "a", "b"],
    ):
        for form in ("table", "markdown", "latex"):
            text = cli(*command, "--format", form).out
            assert text.count(TOO_FEW_SEEDS) == (3 if len(command) == 1 else 1)
            assert "†" not in text
            assert "dagger" not in text
        assert cli(*command, "--format", "csv").err.count(TOO_FEW_SEEDS) == 1


def test_rank_wins_and_better_come_from_the_same_test(store):
    # A t-test would separate these at once.
    put({"x": {"a": [1, 1.1, 1.2, 1.3], "b": [9, 9.2, 9.1, 9.3]}})
    results = capbench.load()
    assert results.leaderboard()["rank"].tolist() == results.overall()["wins"].tolist() == [1, 1]
    (row,) = results.compare("a", "b").to_dict("records")
    assert row["p_value"] == row["flip_p_value"] == 2 / 2**4
    assert pd.isna(row["better"])


def test_pairing_separates_what_overlapping_intervals_cannot():
    rng = np.random.default_rng(1)
    instances = rng.uniform(100, 900, 20)
    assert ranks([instances + 5 + rng.normal(size=20), instances]) == [2, 1]


def test_ties_do_not_chain():
    # The middle one is noisy, and so ties with both of the others, which differ for sure.
    assert ranks([[10] * 10, 10.5 + np.tile([5, -5], 5), [11] * 10]) == [1, 1, 3]


def test_rounding_error_and_one_seed_separate_nothing():
    assert ranks([[0.3] * 9, [0.1 + 0.2] * 9, [0] * 9, [0] * 9]) == [3, 3, 1, 1]
    assert ranks([[1], [1000]]) == [1, 1]


def test_winning_all_ten_seeds_separates_two_among_four_but_five_seeds_never_do():
    rng = np.random.default_rng(0)
    best = rng.uniform(30, 50, 10)
    others = rng.lognormal(6, 1.5, (3, 10)) + 50
    assert ranges([best, *others])[0] == (1, 1, 1)
    five_seeds = np.array([best[:5], others[0, :5]])
    assert ranges(five_seeds) == [(1, 1, 2), (2, 1, 2)]
    assert [row.seeds_to_narrow for row in places(five_seeds)] == [6, 6]  # 2 / 2⁶ < 5%


def test_a_policy_that_collapses_on_three_seeds_comes_last():
    steady = np.random.default_rng(0).uniform(30, 50, 20)
    brittle = np.where(np.arange(20) < 3, 5e5, steady - 1)
    assert ranges([brittle, steady]) == [(2, 1, 2), (1, 1, 2)]


def test_a_sweep_of_150_entries_leaves_the_others_apart():
    rng = np.random.default_rng(0)
    distinct = np.arange(1, 5)[:, None] * 100 + rng.uniform(0, 50, (4, 20))
    sweep = rng.uniform(1000, 2000, (150, 20))
    rows = ranges([*distinct, *sweep])
    assert rows[:4] == [(place, place, place) for place in (1, 2, 3, 4)]
    assert {(best, worst) for _, best, worst in rows[4:]} == {(5, 154)}


def test_the_number_of_seeds_that_it_suggests_mostly_suffices():
    rng = np.random.default_rng(0)
    sufficed = []
    for _ in range(200):
        pilot = np.array([np.zeros(20), rng.normal(0.3, 1, 20)])
        seeds = places(pilot)[0].seeds_to_narrow
        if seeds and seeds < 3000:
            full_study = np.array([np.zeros(seeds), rng.choice(pilot[1], seeds)])
            sufficed.append(separates_any(full_study))
    assert len(sufficed) > 100
    assert 0.7 < np.mean(sufficed) < 0.92


def test_equal_means_share_a_place():
    assert ranges([[0.3] * 9, [0.1 + 0.2] * 9, [0] * 9]) == [(2, 2, 3), (2, 2, 3), (1, 1, 1)]


def test_an_even_split_no_longer_seems_to_win(cli, store):
    instance = "{arms: 5, capacity: {integers: [3, 8]}, utility: {uniform: [1, 11]}, "
    instance += "plays: {ratio: 1.4}, cost: 0.1, sigma: 0.5}"
    policies = "[cap-ts, pc-capul, orch, uniform]"
    write("s.yaml", f"horizon: 200\nseeds: 10\ninstance: {instance}\npolicies: {policies}")
    cli("run", "s.yaml", *QUICK)
    board = capbench.load().leaderboard().set_index("policy")
    assert board.loc["cap-ts", ["place", "place_best", "place_worst"]].tolist() == [1, 1, 1]
    assert board.loc["uniform", "place_best"] > 1
