"""A setting's id depends on all that defines the setting, and on nothing else."""

from scenario_text import clean, edited


def id_with(assignment):
    (setting,) = edited(sets=[assignment]).settings
    return setting.id


def test_every_value_that_defines_a_setting_changes_its_id():
    assignments = ["horizon=5", "arms=2", "capacity=3", "utility=2", "plays=99", "cost=1"]
    assignments += ["sigma=1", "reward=per-play", "noise=uniform", "assumed_sigma=2", "seed=0"]
    ids = {id_with(assignment) for assignment in assignments}
    assert len(ids) == len(assignments)
    assert clean().settings[0].id not in ids


def test_the_name_of_a_scenario_is_no_part_of_a_settings_id():
    assert id_with("name=other") == clean().settings[0].id
