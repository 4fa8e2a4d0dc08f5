"""The state machine with which Hypothesis draws the steps of a study."""

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from histories.dials import DIALS, POSITIONS, Plugin
from histories.files import MOST_DIALS, POLICIES, SCENARIOS, SEEDS
from histories.study import OWNERS, STORES, Study

_SEED_RANGES = (SEEDS, SEEDS[:3], SEEDS[3:], SEEDS[:1], SEEDS[2:4], SEEDS[1:5])
_FLAGS = (*[("--no-trial-runs",)] * 4, ("--no-trial-runs", "--force"), ("--trial-runs",))
_CHOICES = st.integers(0, 5)


def _some_of(items, most):
    return st.lists(st.sampled_from(items), min_size=1, max_size=most, unique=True)


class Histories(RuleBasedStateMachine):
    """Each history keeps to a few dials, policies and scenarios, so that its steps meet."""

    def __init__(self, empty_store, dials, waived=()):
        super().__init__()
        self._all_dials = list(dials)
        self.study = Study(empty_store, waived)

    def teardown(self):
        self.study.close()

    @initialize(data=st.data())
    def begin(self, data):
        self._dials = data.draw(_some_of(self._all_dials, MOST_DIALS))
        plugins = {plugin for name in self._dials for plugin in DIALS[name].plugins}
        self._labels = ["mine", "fixed"]
        self._labels += [
            label for label in ("more", "other", "kernel") if POLICIES[label].plugin in plugins
        ]
        main_scenario = "world" if Plugin.WORLD in plugins else "first"
        self._scenarios = [main_scenario, main_scenario, data.draw(st.sampled_from([*SCENARIOS]))]
        self._owners = data.draw(st.sampled_from([OWNERS[:1], OWNERS[:1], OWNERS]))
        self._stores = data.draw(st.sampled_from([STORES, STORES[:1]]))
        self.study.take("begin", self._dials)
        self.run(data)
        # Hypothesis leaves some rules out of each history, and one without an edit shows little.
        self.edit_and_run(data, turns=1)

    @rule(data=st.data())
    def run(self, data):
        self.study.take(
            "run",
            data.draw(st.sampled_from(self._stores)),
            data.draw(st.sampled_from(self._owners)),
            data.draw(st.sampled_from(self._scenarios)),
            data.draw(_some_of(self._labels, 3)),
            data.draw(st.sampled_from(_SEED_RANGES)),
            data.draw(st.sampled_from(_FLAGS)),
        )

    @rule(data=st.data(), turns=st.integers(1, len(POSITIONS) - 1))
    def edit_and_run(self, data, turns):
        self.study.take("edit", data.draw(st.sampled_from(self._dials)), turns)
        self.run(data)

    @precondition(lambda self: self.study.can_undo())
    @rule(data=st.data())
    def undo_and_run(self, data):
        self.study.take("undo")
        self.run(data)

    @precondition(lambda self: len(self._stores) > 1)
    @rule(data=st.data())
    def merge(self, data):
        source = self._draw_store(data, self.study.has_runs)
        (target,) = set(STORES) - {source}
        self.study.take("merge", source, target)

    @rule(data=st.data(), choice=_CHOICES, is_everywhere=st.booleans())
    def forget(self, data, choice, is_everywhere):
        store = self._draw_store(data, self.study.has_runs)
        owner = data.draw(st.sampled_from(self._owners))
        self.study.take("forget", store, owner, choice, is_everywhere)

    @rule(data=st.data(), kind=st.sampled_from(["experiment", "entry", "request"]), choice=_CHOICES)
    def delete(self, data, kind, choice):
        self.study.take("delete", self._draw_store(data, self.study.has_runs), kind, choice)

    @precondition(lambda self: any(map(self.study.has_deletions, STORES)))
    @rule(data=st.data(), choice=_CHOICES)
    def restore(self, data, choice):
        self.study.take("restore", self._draw_store(data, self.study.has_deletions), choice)

    def _draw_store(self, data, is_suitable):
        return data.draw(st.sampled_from(list(filter(is_suitable, STORES))))
