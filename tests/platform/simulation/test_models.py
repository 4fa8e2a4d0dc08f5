"""Groups of plays, players who cannot talk, and worlds with no known optimum."""

import gc
import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest

import capbench
from bandits import installed, stepped
from capbench import IllegalAction, InputError, NotApplicable, PluginError, PolicyError, simulate

Priorities, Players = (installed(name, "environments") for name in ("priorities", "players"))


def playing(action, grouped=True):
    class Given(capbench.Policy):
        def select(self):
            return action

        def update(self, action, reward):
            pass

    Given.grouped = grouped
    return Given


class Rows(capbench.Environment):
    def __init__(self, rng, horizon, *, decentralised: bool = False, info: object = None):
        rest = {"decentralised": decentralised, "extra": {"weights": [3, 1]}}
        self.problem = capbench.Problem(
            arms=2, plays=5, groups=[3, 2], horizon=horizon, sigma=0, **rest
        )
        self.capacity, self.info, self.steps = [2, 2], info, 0

    def step(self, action):
        if action[0, 1] == 3:
            raise IllegalAction("not all on the second")
        self.steps += 1
        reward = np.array([[1111.0, 1111.0], [2222.0, 2222.0]])
        return capbench.Step(reward=reward, value=-1.5 * action.sum(), info=self.info)

    def measures(self):
        return {"steps": self.steps, "unknown": None}


def test_a_world_with_rows_and_no_best_value():
    trial = simulate(playing([[2, 1], [1, 0]]), Rows, horizon=4, trace=True)
    assert trial.actions.shape == trial.rewards.shape == (4, 2, 2)
    assert (trial.value, trial.rounds["value"].tolist()) == (-24, [-6, -12, -18, -24])
    assert trial.regret is trial.best_value is trial.optimal_from is None
    assert np.isnan(trial.rounds["regret"]).all()
    assert (trial.measures["metrics.steps"], trial.measures["metrics.unknown"]) == (4, None)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        ([[1, 1], [2, 1]], "3 plays in row 1, but only 2"),
        ([[1, 1], [0, -1]], "-1 for arm 1 in row 1"),
        ([1, 1], "2 values for 2 groups × 2 arms"),
        ([[0, 3], [0, 0]], "not all on the second"),
    ],
)
def test_an_illegal_action_is_the_policys_fault(action, message):
    with pytest.raises(PolicyError, match=message) as caught:
        simulate(playing(action), Rows, horizon=4)
    assert caught.value.__notes__ == ["seed 0, round 1"]


def test_a_policy_of_the_wrong_kind_is_skipped():
    with pytest.raises(NotApplicable, match="grouped = True"):
        simulate("uniform", Rows, horizon=4)
    with pytest.raises(NotApplicable, match="cannot talk"):
        simulate("priority-ucb", "players", horizon=4)
    assert simulate("restart(policy=priority-ucb)", "priorities", horizon=4).regret > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"groups": [1, 1]}, "must be 2, the sum"), ({"decentralised": True}, "needs `groups`")],
)
def test_a_problem_that_makes_no_sense(keys, message):
    with pytest.raises(InputError, match=message):
        capbench.Problem(arms=2, plays=3, horizon=1, sigma=1, **keys)


def test_a_best_value_is_given_always_or_never():
    class Sometimes(Rows):
        def step(self, action):
            self.steps += 1
            return capbench.Step(reward=action, value=0, best_value=1 if self.steps < 3 else None)

    with pytest.raises(PluginError, match="every round or in none"):
        simulate(playing([[0, 0], [0, 0]]), Sometimes, horizon=4)


@pytest.mark.parametrize(
    ("measures", "message"),
    [
        ([], r"`measures` is \[\]; it must be a method"),
        (7, "`measures` is 7"),
        (None, "`measures` is None"),
        ({"served": 1}, "`measures` is {'served': 1}"),
        (lambda self, x: x, "`measures` takes arguments"),
        (lambda self: [1.5], r"measures\(\) returned \[1.5\]; it must be a dict"),
        (lambda self: None, r"measures\(\) returned None"),
    ],
)
def test_measures_that_are_not_a_method_giving_a_mapping_are_an_error(measures, message):
    world = type("Other", (Rows,), {"measures": measures})
    with pytest.raises(PluginError, match=message):
        simulate(playing([[0, 0], [0, 0]]), world, horizon=3)


def reachable(thing, seen):
    """Every number that can be reached from an object, short of its class and modules."""
    if id(thing) in seen or isinstance(thing, type) or callable(thing) or type(thing) is type(gc):
        return
    seen[id(thing)] = thing
    if isinstance(thing, np.ndarray):
        yield from thing.ravel().tolist()
        yield from reachable(thing.base, seen)
    elif isinstance(thing, int | float):
        yield thing
    for other in gc.get_referents(thing):
        yield from reachable(other, seen)


def test_nothing_that_a_player_is_handed_leads_to_anothers_reward():
    players = []

    class Nosy(capbench.Policy):
        def __init__(self, problem, rng):
            super().__init__(problem, rng)
            self.handed = [problem, rng]
            problem.extra["weights"].append(1111.0 * (problem.player + 1))
            players.append(self)

        def select(self):
            return [1, 0]

        def observe(self, info):
            self.handed.append(info)

        def update(self, action, reward):
            self.handed += action, reward

    secrets = np.array([1111.0, 2222.0])
    info = {"flat": secrets, "rows": np.c_[secrets, secrets], "deep": {"list": secrets.tolist()}}
    params = {"decentralised": True, "info": {**info, "round": 7}}
    simulate(Nosy, {"name": Rows, "params": params}, horizon=3)
    for player, own in zip(players, secrets, strict=True):
        assert set(reachable(player.handed, {})) & set(secrets) == {own}
        assert player.handed[-3]["round"] == 7 and player.handed[-3]["flat"] == own
    told = [(p.problem.player, p.problem.players, p.problem.plays) for p in players]
    assert told == [(0, 2, 3), (1, 2, 2)]
    assert players[0].rng.random() != players[1].rng.random()
    with pytest.raises(PluginError, match="one for each of the 2 players"):
        simulate(Nosy, {"name": Rows, "params": params | {"info": {"all": [1, 2, 3]}}}, horizon=3)


class Heard(NamedTuple):
    sharers: np.ndarray
    arm: int


@capbench.jit
def select(state, action):
    action[state.arm] = 1
    return state.arm == 1  # so that one player settles before the others


@capbench.jit
def update(state, action, reward):
    state.sharers[0] *= action.ndim * reward.ndim


@capbench.jit
def observe(state, info):
    state.sharers[0] = info.sharers


class Listener(capbench.CompiledPolicy):
    kernels = capbench.Kernels(select=select, update=update, observe=observe)

    def __init__(self, problem, rng):
        super().__init__(problem, rng)
        self.state = Heard(np.zeros(1, np.int64), int(problem.player == 2))

    def diagnostics(self):
        return {"sharers": self.state.sharers[0]}


def test_compiled_players_hear_their_own_row():
    trial = simulate(Listener, "players(players=3, sensing=true)", horizon=5, trace=True)
    assert trial.actions.sum(axis=0)[:, :2].tolist() == [[5, 0], [5, 0], [0, 5]]
    assert trial.diagnostics == {"sharers": (2 + 2 + 0) / 3}


@pytest.mark.parametrize(
    ("policy", "world"),
    [("selfish-ucb", "players"), ("uniform", "players"), ("priority-ucb", "priorities(price=1)")],
)
def test_both_loops_give_the_same_numbers(policy, world):
    one, other = (simulate(p, world, horizon=200, seed=3) for p in (policy, stepped(policy)))
    assert (one.regret, one.value) == (other.regret, other.value)
    assert math.isclose(one.value + one.regret, 200 * one.best_value)


def rows_of(plays, arms):
    return [r for r in itertools.product(range(plays + 1), repeat=arms) if sum(r) <= plays]


@pytest.mark.parametrize("seed", range(6))
def test_priorities_by_brute_force(seed):
    weights, groups, spread = [(1, 3), (2, 1.5)][seed % 2], (2, 3), [0, 0.5, 1][seed % 3]
    keys = {"arms": 3, "groups": groups, "weights": weights, "spread": spread}
    world = Priorities(np.random.default_rng(seed), 9, capacity=(1, 3), **keys)
    state, first = world.state, np.argmax(weights)

    def expected(action):
        total = 0
        for k, plays in enumerate(np.transpose(action)):
            sizes = range(state.least[k], state.most[k] + 1)
            for size in sizes:
                ahead = min(plays[first], size)
                behind = min(plays[1 - first], size - ahead)
                earned = weights[first] * ahead + weights[1 - first] * behind
                total += earned * world.utility[k] / len(sizes)
        return total

    actions = list(itertools.product(*(rows_of(plays, 3) for plays in groups)))
    steps = [world.step(np.array(action)) for action in actions]
    assert [step.value for step in steps] == pytest.approx(list(map(expected, actions)))
    assert steps[0].best_value == pytest.approx(max(map(expected, actions)))


def test_priorities_pays_its_value_on_average_and_charges_for_moves():
    world = Priorities(np.random.default_rng(1), 9, arms=2, spread=1, price=10)
    action = np.array([[3, 1], [2, 2]])
    steps = [world.step(action) for _ in range(4000)]
    assert np.mean([s.reward.sum() for s in steps]) == pytest.approx(steps[0].value, rel=0.04)
    other = np.array([[1, 3], [2, 1]])
    assert world.step(other).value - world.step(other).value == pytest.approx(-10 * (2 + 1))


@pytest.mark.parametrize("overload", ["share", "nothing"])
@pytest.mark.parametrize("seed", range(3))
def test_players_by_brute_force(seed, overload):
    keys = {"arms": 3, "players": 4, "capacity": (1, 2), "sigma": 0, "overload": overload}
    world, values = Players(np.random.default_rng(seed), 9, **keys), []
    for action in map(np.array, itertools.product(rows_of(1, 3), repeat=4)):
        crowd, step = action.sum(axis=0), world.step(action)
        share = np.minimum(world.capacity / crowd.clip(1), 1)
        each = world.utility * (share if overload == "share" else share == 1)
        assert step.reward == pytest.approx(action * each)
        values.append(step.value)
        assert step.value == pytest.approx(crowd @ each)
    assert step.best_value == pytest.approx(max(values))


@pytest.mark.parametrize(
    ("policy", "world", "least"),
    [("priority-ucb", "priorities", 0.95), ("selfish-ucb", "players(overload=nothing)", 0.8)],
)
def test_the_baselines_learn(policy, world, least):
    trials = [simulate(policy, world, horizon=3000, seed=seed) for seed in range(10)]
    assert np.mean([t.value / 3000 / t.best_value for t in trials]) > least


@pytest.mark.slow
def test_the_checks_know_these_worlds():
    capbench.check_policy("priority-ucb")
    capbench.check_policy("selfish-ucb", environment="players(sensing=true)")
    capbench.check_policy(Listener, environment="players(sensing=true)")
    for world in ("priorities(spread=0.5)", "players", Rows):
        capbench.check_environment(world, horizon=20)
    with pytest.raises(PolicyError, match="not all on the second"):
        capbench.check_policy(playing([[0, 3], [0, 0]]), environment=Rows)
    with pytest.raises(PolicyError, match=r"declined every instance .*grouped = True"):
        capbench.check_policy("uniform", scenario="worlds/priorities")


def test_gymnasiums_own_wrappers_take_it():
    import gymnasium
    from gymnasium import wrappers

    def make(scenario, **more):
        return gymnasium.make("capbench.gym:capbench/Bandit-v0", scenario=scenario, **more)

    for scenario in ("quickstart", {"horizon": 2000, "environment": "priorities"}):
        timed = wrappers.TimeAwareObservation(make(scenario))
        flat = wrappers.DtypeObservation(wrappers.FlattenObservation(timed), np.float32)
        assert timed.max_timesteps == 2000
        flat.reset(seed=0), flat.action_space.seed(0)
        assert flat.step(flat.action_space.sample())[0] in flat.observation_space
    with pytest.raises(TypeError):  # on which Stable-Baselines3 tries again without
        make("quickstart", render_mode="rgb_array")
