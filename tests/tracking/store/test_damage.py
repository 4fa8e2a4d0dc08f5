"""A damaged store gives no changed number, and the next run mends it."""

import random
import shutil
from pathlib import Path

import pandas as pd
import pytest

import capbench
from capbench_tracking.errors import StoreError
from capbench_tracking.inputs import EntryInputs
from capbench_tracking.store import parts
from commands import QUICK, ROOT, plugin, scenario
from made_up import trials

KEYS = {"trials": ["seed"], "rounds": ["seed", "round"], "arms": ["seed", "arm"]}


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def test_no_flipped_bit_in_a_part_goes_unnoticed():
    name, content = parts.encode("trials", trials([644.0, 3, "failed"]), EntryInputs())
    assert parts.decode("trials", content, name).rows["regret"].to_pylist() == [644, 3, None]
    for bit in range(8 * len(content)):
        assert parts.decode("trials", flipped(content, bit), name) is None


@pytest.mark.slow
def test_no_flipped_bit_in_a_part_of_the_first_release_crashes_the_reader(tmp_path):
    shutil.unpack_archive(ROOT / "tests/release/2be22bb/store.tar.xz", tmp_path, filter="data")
    path = min(tmp_path.rglob("trials/*.parquet"))
    content, refused = path.read_bytes(), 0
    for bit in random.Random(0).sample(range(8 * len(content)), 1500):
        try:
            found = parts.decode("trials", flipped(content, bit), path.name)
        except StoreError:  # the format's own digit
            found = None
        refused += found is None
        assert found is None or list(parts.merge("trials", [found.rows]))[:2] == ["seed", "status"]
    assert 0 < refused < 1500


def tables():
    results = capbench.load()
    found = {name: getattr(results, name) for name in KEYS}
    found = {name: table.set_index(["policy", *KEYS[name]]) for name, table in found.items()}
    return {name: table.drop(columns="seconds", errors="ignore") for name, table in found.items()}


def damage(path, rng):
    content = path.read_bytes()
    how = rng.choice(["flip", "flip", "cut", "empty", "zeros", "delete"])
    place = rng.randrange(len(content))
    if how == "delete":
        path.unlink()
    elif how == "flip":
        path.write_bytes(flipped(content, rng.randrange(8 * len(content))))
    elif how == "zeros":
        path.write_bytes(content[:place] + bytes(64) + content[place + 64 :])
    else:
        path.write_bytes(content[: place if how == "cut" else 0])


@pytest.mark.slow
def test_random_damage_never_gives_a_changed_number_and_a_run_mends_it(cli, store):
    plugin(select="return self.rng.integers(0, 3, 3)")
    scenario("[pc-capul, mine.py]")
    for seeds in (2, 5, 5):
        cli("run", "tiny.yaml", "--seeds", seeds, *QUICK)
    whole, board = tables(), capbench.load().leaderboard().set_index("policy")
    shutil.copytree(store, "whole")
    for seed in range(40):
        rng = random.Random(seed)
        shutil.rmtree(store), shutil.copytree("whole", store)
        files = sorted([*store.rglob("*.parquet"), *store.rglob("request.json")], key=Path.as_posix)
        for path in rng.sample(files, rng.randint(1, 2)):
            damage(path, rng)
        for name, table in tables().items():
            expected = whole[name].loc[table.index]
            pd.testing.assert_frame_equal(
                table, expected, check_dtype=False, check_index_type=False
            )
        ranked = capbench.load(seeds=5).leaderboard().set_index("policy")["regret"].dropna()
        assert ranked.to_dict().items() <= board["regret"].to_dict().items()
        if seed % 8 == 0:
            cli("run", "tiny.yaml", "--seeds", 5, *QUICK)
            for name, table in tables().items():
                pd.testing.assert_frame_equal(table, whole[name])


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("")])
def test_a_damaged_request_is_passed_over_with_a_warning(cli, store, harm):
    cli("run", scenario("uniform"), *QUICK)
    first = next(store.rglob("request.json"))
    table = cli("run", "tiny.yaml", *QUICK).out
    harm(first)
    for command in (["leaderboard"], ["export"], ["run", "tiny.yaml", "--force", *QUICK]):
        assert f"damaged request.json of run {first.parts[-3]}" in cli(*command).err
    assert cli("leaderboard").out[:200] == table[:200]


@pytest.mark.parametrize("table", ["rounds", "arms"])
def test_a_damaged_table_costs_only_its_own_line_and_its_trials_run_again(cli, store, table):
    cli("run", scenario(), *QUICK)
    for part in next(store.rglob(table)).glob("*.parquet"):
        part.write_bytes(b"PAR1")
    assert len(capbench.load().plot().axes[0].lines) == (1 if table == "rounds" else 2)
    assert "Running 4 trials" in cli("run", "tiny.yaml", *QUICK).err
    assert len(capbench.load().plot().axes[0].lines) == 2
    assert "damaged" not in cli("export", "--table", table).err


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("")])
def test_a_result_that_force_replaced_does_not_come_back_after_damage(cli, store, harm):
    for _ in range(2):
        cli("run", scenario("uniform"), "--seeds", 1, "--force", *QUICK)
    regret = capbench.load().trials["regret"].item()
    harm(max(store.rglob("trials/*.parquet")))
    assert "lacks 1 of 1 seeds" in cli("leaderboard").out
    cli("run", "tiny.yaml", "--seeds", 1, *QUICK)
    assert capbench.load().trials["regret"].item() == regret
