"""A scenario whose regrets are known by hand, and ways to set the level that a plugin reads."""

import capbench
from commands import write

# Each of three arms takes 7 plays, and a play nets 1. So `level` has the regret 180·(7 − level).
INSTANCE = "{capacity: [7, 7, 7], utility: [1.5, 1.5, 1.5], plays: 60, cost: 0.5, sigma: 1}"
READ_LEVEL = "self.level = int(open('w.txt').read())"


def sevens(policies="[mine.py, uniform]", more=f"instance: {INSTANCE}"):
    """Write `s.yaml`, which has three seeds of 60 rounds, by default on the arms of 7 plays."""
    return write("s.yaml", f"horizon: 60\nseeds: 3\npolicies: {policies}\n{more}")


def by_policy(column, **selection):
    """Return a column of the stored leaderboard, by the label of each policy."""
    return capbench.load(**selection).leaderboard().set_index("policy")[column].to_dict()


def regrets():
    return by_policy("regret")


def set_text_file(level, _monkeypatch=None):
    write("w.txt", str(level))


def set_variable(level, monkeypatch):
    monkeypatch.setenv("KNOB", str(level))
