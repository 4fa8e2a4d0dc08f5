"""What the simulator takes from a user's world in Python, and what it refuses."""

import gc
import types

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import capbench
from bandits import instances
from capbench import Environment, Instance, NotApplicable, PluginError, Policy, Step, simulate
from small_worlds import SMALL, TwoGroups, grouped_policy

NO_PLAYS = [[0, 0], [0, 0]]


class Paper(Environment):
    """The paper's model of an instance. In round 3, `spoil(world, fields)` makes the step."""

    def __init__(self, rng, horizon, *, instance=SMALL, spoil=None):
        self.rng = rng
        self.instance = instance
        self.spoil = spoil
        self.round_number = 0
        self.problem = instance.problem(horizon)
        self.capacity = instance.capacity

    def step(self, action):
        self.round_number += 1
        mean = np.minimum(action, self.instance.capacity) * self.instance.utility
        noisy = mean + self.instance.sigma * self.rng.standard_normal(len(action))
        fields = {
            "reward": noisy * (action > 0),
            "value": mean.sum() - self.instance.cost * action.sum(),
            "best_value": self.instance.best_value,
        }
        if self.spoil and self.round_number == 3:
            return self.spoil(self, fields)
        return Step(**fields)


def step_with(**changes):
    return lambda world, fields: Step(**(fields | changes))


def setting_capacity(capacity):
    def spoil(world, fields):
        world.capacity = capacity
        return Step(**fields)

    return spoil


def no_step(world, fields):
    return None


def world_in_info(world, fields):
    return Step(**fields, info={"a": [world]})


def declining(world, fields):
    raise NotApplicable("no")


@pytest.mark.parametrize("policy", ["pc-capul", "orch", "cap-ts", "uniform"])
@settings(max_examples=25)
@given(drawn=instances(), seed=st.integers(0, 99))
def test_the_papers_model_as_an_environment_gives_the_regret_of_an_instance(policy, drawn, seed):
    instance = Instance(
        capacity=drawn.capacity,
        utility=drawn.utility,
        plays=drawn.plays,
        cost=drawn.cost,
        sigma=0.3,
    )
    try:
        on_instance = simulate(policy, instance, horizon=90, seed=seed, trace=True)
    except NotApplicable:
        return
    world = {"name": Paper, "params": {"instance": instance}}
    in_world = simulate(policy, world, horizon=90, seed=seed, trace=True)
    assert np.array_equal(in_world.rewards, on_instance.rewards)
    assert in_world.regret == pytest.approx(on_instance.regret, abs=1e-9)
    assert in_world.best_value == pytest.approx(on_instance.best_value, abs=1e-9)
    for name in ("converged", "convergence_time", "optimal_from", "wrong_capacities"):
        assert getattr(in_world, name) == getattr(on_instance, name)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (no_step, "returned None; it must be a capbench.Step"),
        (step_with(reward=[1]), "must be 2 finite numbers"),
        (step_with(reward=[1, np.nan]), "must be 2 finite numbers"),
        (step_with(reward=["1", "2"]), "must be 2 finite numbers"),
        (step_with(value=np.ones(2)), "the value .* one finite number"),
        (step_with(best_value=np.inf), "the best_value inf"),
        (step_with(value=99), "value 99, above the best_value 15.5"),
        (step_with(info=[1]), "must be a mapping or None"),
        (world_in_info, "not plain data"),
        (setting_capacity([1.5, 2]), "capacity is 1.5 for arm 0"),
        (setting_capacity(None), "in every round or in none"),
        (declining, "only a policy may"),
    ],
)
@pytest.mark.parametrize("policy", ["uniform", "orch"])
def test_nonsense_is_named_with_its_seed_and_round(spoil, message, policy):
    with pytest.raises(PluginError, match=message) as caught:
        simulate(policy, {"name": Paper, "params": {"spoil": spoil}}, horizon=9, seed=7)
    assert caught.value.__notes__ == ["seed 7, round 3, in the environment"]
    assert not isinstance(caught.value, capbench.PolicyError)


def ids_reachable_from(objects):
    """Return the id of all that some objects lead to, short of classes and modules."""
    reached = {}  # It holds the objects, so that no id is used twice.
    waiting = list(objects)
    while waiting:
        thing = waiting.pop()
        if id(thing) not in reached and not isinstance(thing, types.ModuleType | type):
            reached[id(thing)] = thing
            waiting.extend(gc.get_referents(thing))
            waiting.append(getattr(thing, "base", None))
    return set(reached)


def test_nothing_that_a_policy_is_handed_leads_to_the_environment():
    handed = []

    class Leaky(Paper):
        def __init__(self, rng, horizon):
            super().__init__(rng, horizon)

            class LeakyProblem(capbench.Problem):
                world = self

            self.problem = LeakyProblem(**vars(self.problem))
            self.buffer = np.zeros(4)
            self.first_info = {"view": self.buffer[:2]}

        def step(self, action):
            action[:] = 9
            return Step(reward=self.buffer[2:], value=0, best_value=0, info={"a": [self.buffer]})

    class Looks(Policy):
        def select(self):
            return [1, 1]

        def observe(self, info):
            handed.append(info)

        def update(self, action, reward):
            assert action.tolist() == [1, 1]
            handed.extend([self.problem, self.rng, action, reward])

    world = Leaky(np.random.default_rng(0), 2)
    simulate(Looks, world, horizon=2)
    reachable = ids_reachable_from(handed)
    assert id(world) not in reachable
    assert id(world.buffer) not in reachable
    assert id(world.rng) not in reachable
    first_info, problem, *_ = handed
    assert list(first_info) == ["view"]
    assert type(problem) is capbench.Problem


def test_a_capacity_that_an_environment_changes_counts_as_a_change():
    world = {"name": Paper, "params": {"spoil": setting_capacity([3, 1])}}
    trial = simulate("fixed(allocation=[1,1])", world, horizon=9)
    assert trial.recovery_time == 7
    assert trial.rounds["changed_at"][-1] == 3


def test_a_world_with_rows_and_no_best_value():
    trial = simulate(grouped_policy([[2, 1], [1, 0]]), TwoGroups, horizon=4, trace=True)
    assert trial.actions.shape == (4, 2, 2)
    assert trial.rewards.shape == (4, 2, 2)
    assert trial.value == -24
    assert trial.rounds["value"].tolist() == [-6, -12, -18, -24]
    assert trial.regret is None
    assert trial.best_value is None
    assert trial.optimal_from is None
    assert np.isnan(trial.rounds["regret"]).all()
    assert trial.measures["metrics.steps"] == 4
    assert trial.measures["metrics.unknown"] is None


def test_a_best_value_is_given_always_or_never():
    class Sometimes(TwoGroups):
        def step(self, action):
            self.steps += 1
            return Step(reward=action, value=0, best_value=1 if self.steps < 3 else None)

    with pytest.raises(PluginError, match="every round or in none"):
        simulate(grouped_policy(NO_PLAYS), Sometimes, horizon=4)


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ([], r"`measures` is \[\]; it must be a method"),
        (7, "`measures` is 7"),
        (None, "`measures` is None"),
        ({"served": 1}, "`measures` is {'served': 1}"),
        (lambda self, argument: argument, "`measures` takes arguments"),
        (lambda self: [1.5], r"measures\(\) returned \[1.5\]; it must be a dict"),
        (lambda self: None, r"measures\(\) returned None"),
    ],
)
def test_measures_that_are_not_a_method_giving_a_mapping_are_an_error(measures, message):
    world = type("Other", (TwoGroups,), {"measures": measures})
    with pytest.raises(PluginError, match=message):
        simulate(grouped_policy(NO_PLAYS), world, horizon=3)
