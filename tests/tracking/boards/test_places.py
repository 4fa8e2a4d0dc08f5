"""Places, their ranges, and the test behind them."""

import itertools
from dataclasses import astuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import capbench
from capbench_tracking.boards import statistics
from capbench_tracking.boards.places import TOO_FEW_SEEDS, places
from capbench_tracking.boards.sign_flips import flip_p_value
from commands import QUICK, write
from made_up import put

pytestmark = pytest.mark.usefixtures("no_figures")


def ranges(scores):
    return [astuple(p)[:3] for p in places(np.array(scores, float))]


def ranks(scores):
    return [p.rank for p in places(np.array(scores, float))]


def collapses(rng, size):
    return rng.uniform(30, 50, size) + 1e5 * (rng.random(size) < 0.1)


@given(st.lists(st.integers(-9, 9), min_size=1, max_size=13))
def test_the_p_value_is_that_of_brute_force(tenths):
    sums = [abs(np.dot(signs, tenths)) for signs in itertools.product((1, -1), repeat=len(tenths))]
    assert flip_p_value(np.array(tenths) / 10) == np.mean(np.array(sums) >= abs(sum(tenths)))


def test_past_twenty_seeds_the_p_value_stays_near_the_exact_one():
    for won, count in [(16, 21), (22, 30), (63, 100)]:
        signs = np.where(np.arange(count) < won, 1.0, -1.0)
        exact = stats.binomtest(won, count).pvalue
        assert exact <= flip_p_value(signs) <= 1.15 * exact
    rng = np.random.default_rng(0)
    skewed = rng.lognormal(0.9, 1.5, 40) - rng.lognormal(0, 1.5, 40)
    flipped = np.abs(rng.choice([-1, 1], (400_000, 40)) @ skewed)
    assert flip_p_value(skewed) == pytest.approx((flipped >= abs(skewed.sum())).mean(), rel=0.1)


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
    rng, count = np.random.default_rng(0), 2000
    cases = rng.uniform(100, 900, (count, 1, seeds)) + law(rng, (count, policies, seeds))
    wrong = sum(max(p.best for p in places(case)) > 1 for case in cases)
    assert stats.binomtest(wrong, count, 0.05, "greater").pvalue > 0.01


@pytest.mark.parametrize("seeds", [8, 10, 25])
@pytest.mark.parametrize("law", [lambda rng, size: rng.lognormal(0, 1.5, size), collapses])
@pytest.mark.slow
def test_the_5_percent_hold_where_only_some_policies_are_alike(law, seeds):
    rng, count, wrong = np.random.default_rng(1), 2000, 0
    for _ in range(count):
        scales = np.array([1, 1, 1, 1e7, 1e7, 1e14, 1e14, 1e14])[:, None]
        found = places(scales * law(rng, (8, seeds)))
        # A range that leaves out a place of its own group has separated two that are alike.
        groups = [(found[:3], 1, 3), (found[3:5], 4, 5), (found[5:], 6, 8)]
        wrong += any(p.best > low or p.worst < high for own, low, high in groups for p in own)
    assert stats.binomtest(wrong, count, 0.05, "greater").pvalue > 0.01


@pytest.mark.parametrize(("policies", "seeds"), [(3, 7), (5, 8), (5, 11), (40, 12)])
def test_the_ranges_are_those_of_westfall_and_youngs_procedure_by_brute_force(policies, seeds):
    rng = np.random.default_rng(3)
    signs = np.array(list(itertools.product((1, -1), repeat=seeds)))
    for _ in range(10):
        scores = rng.uniform(0, 9, (policies, 1)) + rng.exponential(1, (policies, seeds))
        scores = scores[np.argsort(scores.mean(axis=1))]
        flipped = {
            (i, j): np.abs(signs @ d) / np.linalg.norm(d)
            for i, j in itertools.combinations(range(policies), 2)
            for d in [scores[j] - scores[i]]
        }
        largest, p = 0, {}
        for pair in sorted(flipped, key=lambda pair: flipped[pair][0]):
            largest = np.maximum(largest, flipped[pair])
            p[pair] = np.mean(largest >= flipped[pair][0] - 1e-9)
        apart = list(itertools.takewhile(lambda pair: p[pair] <= 0.05, reversed(p)))  # noqa: B023
        ahead, behind = np.array(apart, int).reshape(-1, 2).T
        assert ranges(scores) == [
            (i + 1, 1 + (behind == i).sum(), policies - (ahead == i).sum()) for i in range(policies)
        ]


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
            assert "†" not in text and "dagger" not in text
        assert cli(*command, "--format", "csv").err.count(TOO_FEW_SEEDS) == 1


def test_rank_wins_and_better_come_from_the_same_test(store):
    # A t-test would separate these at once.
    put({"x": {"a": [1, 1.1, 1.2, 1.3], "b": [9, 9.2, 9.1, 9.3]}})
    results = capbench.load()
    assert results.leaderboard()["rank"].tolist() == results.overall()["wins"].tolist() == [1, 1]
    (row,) = results.compare("a", "b").to_dict("records")
    assert row["p_value"] == row["flip_p_value"] == 2 / 2**4 and pd.isna(row["better"])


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
    best, others = rng.uniform(30, 50, 10), rng.lognormal(6, 1.5, (3, 10)) + 50
    assert ranges([best, *others])[0] == (1, 1, 1)
    found = places(np.array([best[:5], others[0, :5]]))
    assert [astuple(place)[:4] for place in found] == [(1, 1, 2, 6), (2, 1, 2, 6)]  # 2 / 2⁶ < 5%


def test_a_policy_that_collapses_on_three_seeds_comes_last():
    steady = np.random.default_rng(0).uniform(30, 50, 20)
    brittle = np.where(np.arange(20) < 3, 5e5, steady - 1)
    assert ranges([brittle, steady]) == [(2, 1, 2), (1, 1, 2)]


def test_a_sweep_of_150_entries_leaves_the_others_apart():
    rng = np.random.default_rng(0)
    own = np.arange(1, 5)[:, None] * 100 + rng.uniform(0, 50, (4, 20))
    sweep = rng.uniform(1000, 2000, (150, 20))
    found = ranges([*own, *sweep])
    assert found[:4] == [(n, n, n) for n in (1, 2, 3, 4)]
    assert {(best, worst) for _, best, worst in found[4:]} == {(5, 154)}


@pytest.mark.parametrize("shared", [0, 1])
@pytest.mark.slow
def test_the_5_percent_hold_with_sweeps_too(shared):
    rng, count = np.random.default_rng(0), 2000
    cases = rng.lognormal(0, 1, (count, 6, 14))
    cases[:, 1:] = cases[:, 1:2] if shared else cases[:, 1:]  # its parameter changes nothing
    wrong = sum(max(p.best for p in places(case)) > 1 for case in cases)
    assert stats.binomtest(wrong, count, 0.05, "greater").pvalue > 0.01


def test_the_number_of_seeds_that_it_suggests_mostly_suffices():
    rng, enough = np.random.default_rng(0), []
    for _ in range(200):
        pilot = np.array([np.zeros(20), rng.normal(0.3, 1, 20)])
        if (seeds := places(pilot)[0].seeds) and seeds < 3000:
            more = np.array([np.zeros(seeds), rng.choice(pilot[1], seeds)])
            enough.append(len({p.best for p in places(more)}) == 2)
    assert len(enough) > 100 and 0.7 < np.mean(enough) < 0.92


def test_equal_means_share_a_place():
    assert ranges([[0.3] * 9, [0.1 + 0.2] * 9, [0] * 9]) == [(2, 2, 3), (2, 2, 3), (1, 1, 1)]


def test_the_interval_of_a_median_is_that_of_the_tables():
    # For 20 values the tables give the 6th and the 15th; fewer than 6 give none.
    rounds = np.arange(20.0, 0, -1)
    assert statistics.median_interval(rounds) == (6, 15)
    assert statistics.median_interval(np.where(rounds > 14, np.nan, rounds)) == (6, None)
    assert statistics.median_interval(rounds[:6]) == (15, 20)
    assert statistics.median_interval(rounds[:5]) == (None, None)


def test_an_even_split_no_longer_seems_to_win(cli, store):
    instance = "{arms: 5, capacity: {integers: [3, 8]}, utility: {uniform: [1, 11]}, "
    instance += "plays: {ratio: 1.4}, cost: 0.1, sigma: 0.5}"
    policies = "[cap-ts, pc-capul, orch, uniform]"
    write("s.yaml", f"horizon: 200\nseeds: 10\ninstance: {instance}\npolicies: {policies}")
    cli("run", "s.yaml", *QUICK)
    board = capbench.load().leaderboard().set_index("policy")
    assert board.loc["cap-ts", ["place", "place_best", "place_worst"]].tolist() == [1, 1, 1]
    assert board.loc["uniform", "place_best"] > 1


def test_a_lack_of_seeds_is_no_win_for_people_but_the_exports_keep_theirs(cli, store):
    sure, close = {"a": [1] * 6, "b": [9] * 6}, {"a": [1, 5] * 3, "b": [4, 3] * 3}
    put({"sure": sure, "close": close}, seeds=6)
    overall = capbench.load().overall()
    assert overall[["wins", "clear_wins"]].to_numpy().tolist() == [[2, 1], [1, 0]]
    text = cli("leaderboard").out
    lines = [line.split() for line in text.splitlines()]
    assert ["1", "a", "1.00", "1.00-1.50", "1", "of", "2", "1.00"] in lines
    assert ["2", "b", "2.00", "1.50-2.00", "0", "of", "2", "3.24"] in lines
    # The mean 0.5 over the root mean square √6.5 is 0.196: ((1.96 + 0.84·0.981) / 0.196)² is 202.
    assert "About 210 seeds would narrow it" in text
    assert "about 210 seeds would decide" in cli("compare", "a", "b").out


def test_no_win_is_clear_against_nobody_or_behind_a_policy_that_is_left_out(store):
    put(
        {"x": {"mine": [9] * 8, "guest": [1] * 8}, "y": {"mine": [9] * 8}, "z": {"mine": [9] * 8}},
        seeds=8,
    )
    assert capbench.load().overall()[["policy", "clear_wins"]].to_numpy().tolist() == [["mine", 0]]


def test_a_colleagues_label_on_one_setting_does_not_split_my_policy(store):
    put({"x": {"mine": [1] * 2}}, owner="bob", seeds=2, versions={"mine": "his"})
    put(
        {
            setting: {"mine": [n] * 4, "base": [1] * 4}
            for setting, n in zip("xyz", (8, 1, 1), strict=True)
        }
    )
    overall = capbench.load().overall()[["policy", "settings", "regret_ratio"]]
    assert overall.to_numpy().tolist() == [["base", 3, 1], ["mine (tester)", 3, pytest.approx(2)]]
