"""Places, their ranges, and the test behind them."""

import itertools
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import capbench
from capbench_tracking.boards import statistics
from capbench_tracking.boards.places import flip_p_value, places
from commands import QUICK, write
from made_up import put


def ranges(scores, names):
    return [astuple(p)[:3] for p in places(np.array(scores, float), names)]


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


@pytest.mark.parametrize(("policies", "seeds"), [(2, 10), (2, 20), (2, 60), (4, 10), (6, 30)])
@pytest.mark.parametrize(
    "law",
    [np.random.Generator.standard_normal, lambda rng, size: rng.lognormal(0, 2, size), collapses],
    ids=["normal", "lognormal", "collapses"],
)
@pytest.mark.slow
def test_equal_policies_are_separated_in_at_most_5_percent(law, policies, seeds):
    rng, count = np.random.default_rng(0), 2000
    cases = rng.uniform(100, 900, (count, 1, seeds)) + law(rng, (count, policies, seeds))
    wrong = sum(max(p.best for p in places(case, "abcdef"[:policies])) > 1 for case in cases)
    assert stats.binomtest(wrong, count, 0.05, "greater").pvalue > 0.01


def test_the_ranges_are_those_of_holms_procedure_on_every_pair():
    rng = np.random.default_rng(3)
    for seeds in [8, 12, 20, 35] * 10:
        scores = np.sort(rng.uniform(0, 4, (5, 1)), axis=0) + rng.exponential(1, (5, seeds))
        scores = scores[np.argsort(scores.mean(axis=1))]
        pairs = list(itertools.combinations(range(5), 2))
        p = statistics.holm(np.array([flip_p_value(scores[j] - scores[i]) for i, j in pairs]))
        apart = np.array(pairs)[p <= 0.05].reshape(-1, 2)
        assert ranges(scores, "abcde") == [
            (i + 1, 1 + (apart[:, 1] == i).sum(), 5 - (apart[:, 0] == i).sum()) for i in range(5)
        ]


def test_winning_all_ten_seeds_separates_two_among_four_but_five_seeds_never_do():
    rng = np.random.default_rng(0)
    best, others = rng.uniform(30, 50, 10), rng.lognormal(6, 1.5, (3, 10)) + 50
    assert ranges([best, *others], "abcd")[0] == (1, 1, 1)
    found = places(np.array([best[:5], others[0, :5]]), "ab")
    assert [astuple(place) for place in found] == [(1, 1, 2, 6), (2, 1, 2, 6)]  # 2 / 2⁶ < 5%


def test_a_policy_that_collapses_on_three_seeds_comes_last():
    steady = np.random.default_rng(0).uniform(30, 50, 20)
    brittle = np.where(np.arange(20) < 3, 5e5, steady - 1)
    assert ranges([brittle, steady], "ab") == [(2, 1, 2), (1, 1, 2)]


def test_a_sweep_of_150_entries_leaves_the_others_apart():
    rng = np.random.default_rng(0)
    own = np.arange(1, 5)[:, None] * 100 + rng.uniform(0, 50, (4, 10))
    sweep = rng.uniform(1000, 2000, (150, 10))
    found = ranges([*own, *sweep], [*"abcd", *(f"e(x={n})" for n in range(150))])
    assert found[:4] == [(n, n, n) for n in (1, 2, 3, 4)]
    assert {(best, worst) for _, best, worst in found[4:]} == {(5, 154)}


@pytest.mark.parametrize("shared", [0, 1])
@pytest.mark.slow
def test_the_5_percent_hold_with_sweeps_too(shared):
    rng, count, names = np.random.default_rng(0), 2000, ["a", *(f"e(x={n})" for n in range(5))]
    cases = rng.lognormal(0, 1, (count, 6, 14))
    cases[:, 1:] = cases[:, 1:2] if shared else cases[:, 1:]  # its parameter changes nothing
    wrong = sum(max(p.best for p in places(case, names)) > 1 for case in cases)
    assert stats.binomtest(wrong, count, 0.05, "greater").pvalue > 0.01


def test_the_number_of_seeds_that_it_suggests_mostly_suffices():
    rng, enough = np.random.default_rng(0), []
    for _ in range(200):
        pilot = np.array([np.zeros(20), rng.normal(0.3, 1, 20)])
        if (seeds := places(pilot, "ab")[0].seeds) and seeds < 3000:
            more = np.array([np.zeros(seeds), rng.choice(pilot[1], seeds)])
            enough.append(len({p.best for p in places(more, "ab")}) == 2)
    assert len(enough) > 100 and 0.7 < np.mean(enough) < 0.92


def test_equal_means_share_a_place():
    assert ranges([[0.3] * 9, [0.1 + 0.2] * 9, [0] * 9], "abc") == [(2, 2, 3), (2, 2, 3), (1, 1, 1)]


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
