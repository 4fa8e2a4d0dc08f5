"""The figures on changing worlds that no scenario gives. Run it with the name of a part."""

import math
import sys
from dataclasses import replace

import numpy as np
import pandas as pd

import capbench
from capbench.scenario.loading import Overrides, load_all
from capbench_serving.loadtest.curves import cut_at_target

OURS = ["adaptive-cap-ts", "adaptive-curve-ts"]
RIVALS = ["cap-ts", "curve-ts", "aimd", "vegas", "gradient2", "uniform"]
RIVALS += [f"restart(policy={p}, every={n})" for p in ("cap-ts", "curve-ts") for n in (30, 300)]
SEEDS = range(100_000, 100_100)


def oracle(policy: str, instance: capbench.Instance) -> type[capbench.Policy]:
    """A static policy that is made anew in the very round of each change."""
    changes = {change["at"] for change in instance.changes}

    class Oracle(capbench.Policy):
        round = 0

        def select(self):
            self.round += 1
            if self.round == 1 or self.round in changes:
                seed = int(self.rng.integers(2**31))
                self.inner = capbench.make_policy(policy, self.problem, seed=seed)
            return self.inner.select()

        def update(self, action, reward):
            self.inner.update(action, reward)

    return Oracle


def against_the_oracle() -> None:
    rows = []
    for scenario in ("changing/jumps", "changing/fleet"):
        for seed in SEEDS:
            instance = capbench.instance_of(scenario, seed=seed)
            oracles = {f"oracle({p})": oracle(p, instance) for p in ("cap-ts", "curve-ts")}
            for name, policy in ({p: p for p in OURS} | oracles).items():
                trial = capbench.simulate(policy, instance, horizon=4000, seed=seed)
                rows.append((scenario, name, trial.regret, trial.best_value * 4000))
    means = pd.DataFrame(rows, columns=["scenario", "policy", "regret", "best"])
    means = means.groupby(["scenario", "policy"]).mean()
    print(means.assign(share=1 - means["regret"] / means["best"]).round(4))


def static(split: np.ndarray) -> type[capbench.Policy]:
    """It keeps one split, and scales it down when there are fewer plays."""

    class Static(capbench.Policy):
        action = split

        def observe(self, observation):
            share = min(observation["plays"] / split.sum(), 1)
            self.action = np.diff(np.rint(share * split.cumsum()).astype(int), prepend=0)

        def select(self):
            return self.action

        def update(self, action, reward):
            pass

    return Static


def first_split(instance: capbench.Instance) -> np.ndarray:
    """What a perfect load test in round 1 would give."""
    if scales := {c["arm"]: c["scale"] for c in instance.changes if c["at"] == 1}:
        curves = {
            name: {plays: mean * scales.get(arm, 1) for plays, mean in curve.items()}
            for arm, (name, curve) in enumerate(instance.curves.items())
        }
        instance = replace(instance, curves=curves)
    return instance.best_action


def never_adapting() -> None:
    for scenario in load_all(["changing"], Overrides()):
        (setting,), regret, best = scenario.settings, [], []
        for seed in SEEDS[: 20 if scenario.name == "changing/rare" else None]:
            instance = setting.family.instance(seed)
            policy = static(first_split(instance))
            trial = capbench.simulate(policy, instance, horizon=setting.horizon, seed=seed)
            regret.append(trial.regret)
            best.append(trial.best_value * setting.horizon)
        print(f"{scenario.name}: {np.mean(regret):,.0f}, {1 - sum(regret) / sum(best):.1%}")


def on_cliffs() -> None:
    """A load earns nothing if each of its users gets fewer than 20 tokens a second."""
    rows = []
    for scenario in ("llm-serving/curves", "changing/fleet"):
        for seed in SEEDS[:20]:
            smooth = capbench.instance_of(scenario, seed=seed)
            curves = {
                name: cut_at_target(
                    curve, {plays: plays / mean for plays, mean in curve.items()}, 1 / 20
                )
                for name, curve in smooth.curves.items()
            }
            for policy in ("adaptive-curve-ts", "curve-ts", "aimd"):
                trial = capbench.simulate(
                    policy, replace(smooth, curves=curves), horizon=4000, seed=seed
                )
                rows.append((scenario, policy, 1 - trial.regret / 4000 / trial.best_value))
    print(pd.DataFrame(rows).groupby([0, 1]).mean().round(4))


def family(number: int) -> dict:
    rng = np.random.default_rng(number)

    def between(low: float, high: float) -> float:
        return math.exp(rng.uniform(math.log(low), math.log(high)))

    return {
        "shape": str(rng.choice(["capacities", "curves"])),
        "arms": round(between(2, 40)),
        "every": round(between(10, 1000)),
        "size": round(between(4, 60)),
        "unit": between(1e-4, 1e6),
        "noise": between(0.02, 2),
        "load": between(0.4, 3),
        "cost": float(rng.choice([0, 0.02, 0.2])),
    }


def instance_in(f: dict, seed: int, horizon: int) -> capbench.Instance:
    rng = np.random.default_rng(seed)
    sizes = rng.integers(f["size"] // 3, f["size"] + 1, f["arms"])
    rates = f["unit"] * rng.uniform(0.2, 2, f["arms"])
    changes = [
        {"at": at, "arm": int(rng.integers(f["arms"]))} for at in range(1, horizon, f["every"])[1:]
    ]
    scales = rng.choice([0, 0.5, 1, 1, 2], len(changes))
    if f["shape"] == "capacities":
        arms = {"capacity": sizes, "utility": rates}
        for change, scale in zip(changes, scales, strict=True):
            change["capacity"] = int(scale * sizes[change["arm"]])
    else:  # each rises, bends and falls
        loads = np.unique(np.geomspace(1, 8 * f["size"], 16).round().astype(int))
        heights = rates[:, None] * loads / (1 + (x := loads / sizes[:, None]) / 2 + x**2 / 8)
        points = [dict(zip(loads.tolist(), own, strict=True)) for own in heights.tolist()]
        arms = {"curves": {f"arm {k}": own for k, own in enumerate(points)}}
        for change, scale in zip(changes, scales, strict=True):
            change["scale"] = float(scale)
    return capbench.Instance(
        **arms,
        plays=max(round(f["load"] * sizes.sum()), 1),
        cost=f["cost"] * f["unit"],
        sigma=f["noise"] * f["unit"],
        changes=changes,
    )


def on_random_families(first: int = 200_000, count: int = 150, horizon: int = 2000) -> None:
    rows = []
    for number in range(first, first + count):
        drawn, regret = family(number), dict.fromkeys(OURS + RIVALS, 0.0)
        for seed in range(3 * number, 3 * number + 3):
            instance = instance_in(drawn, seed, horizon)
            for policy in regret:
                trial = capbench.simulate(policy, instance, horizon=horizon, seed=seed)
                regret[policy] += trial.regret / (3 * horizon * trial.best_value)
        ours = OURS[drawn["shape"] == "curves"]
        rival = min(RIVALS, key=regret.__getitem__)
        ratio = regret[ours] / regret[rival]
        rows.append({"number": number, **drawn, "lost": regret[ours], "ratio": ratio, "to": rival})
    table = pd.DataFrame(rows).sort_values("ratio")
    print(table.groupby("shape")[["ratio", "lost"]].describe().T.round(3))
    print(
        (table["ratio"] > 1).sum(),
        "ratios are above 1, and",
        (table["ratio"] > 1.5).sum(),
        "above 1.5.",
    )
    print(table.tail(10).to_string(index=False, float_format="{:.3g}".format))
    print(table.nlargest(5, "lost").to_string(index=False, float_format="{:.3g}".format))


if __name__ == "__main__":
    parts = {"oracle": against_the_oracle, "cliffs": on_cliffs, "families": on_random_families}
    parts["static"] = never_adapting
    parts[sys.argv[1]]()
