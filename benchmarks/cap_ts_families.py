"""Rank `cap-ts` against the other built-ins on random families of instances.

    python benchmarks/cap_ts_families.py --families 300 --first 100000

A family fixes the number of arms, ranges of capacity and utility, N/M, the cost, the noise and the
horizon, each over orders of magnitude. Every policy plays the same few instances of it. The ratio
is the mean regret of `cap-ts` over that of the family's best other policy, chosen in hindsight.
"""

import argparse
import contextlib
import math
from dataclasses import dataclass

import numpy as np

import capbench

RIVALS = ("curve-ts", "pc-capul", "pc-capul-old", "orch", "mp-se-sa", "etc-ucb", "uniform")


@dataclass(frozen=True)
class Family:
    number: int
    arms: int
    capacity: tuple[int, int]
    utility: tuple[float, float]
    ratio: float
    cost: float
    sigma: float
    told: float
    reward: str
    noise: str
    horizon: int

    def instance(self, seed: int) -> capbench.Instance:
        rng = np.random.default_rng([self.number, seed])
        capacity = np.rint(log_uniform(rng, *self.capacity, self.arms)).astype(int)
        return capbench.Instance(
            capacity=capacity,
            utility=log_uniform(rng, *self.utility, self.arms),
            plays=math.ceil(self.ratio * capacity.sum()),
            cost=self.cost,
            sigma=self.sigma,
            assumed_sigma=self.told * self.sigma,
            reward=self.reward,
            noise=self.noise,
        )

    def __str__(self) -> str:
        (least, most), (low, high) = self.capacity, self.utility
        return (
            f"#{self.number} K={self.arms} m={least}..{most} μ={low:.2g}..{high:.2g} "
            f"N/M={self.ratio:.2f} c={self.cost:.2g} σ={self.sigma:.2g} told×{self.told:g} "
            f"{self.reward} {self.noise} T={self.horizon}"
        )


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(math.log(low), math.log(high), size))


def draw_family(number: int) -> Family:
    rng = np.random.default_rng(number)
    least, low = round(log_uniform(rng, 1, 300)), log_uniform(rng, 1e-3, 1e3)
    high = low * log_uniform(rng, 1.2, 100)
    typical = math.sqrt(low * high)
    return Family(
        number=number,
        arms=round(log_uniform(rng, 2, 50)),
        capacity=(least, math.ceil(least * log_uniform(rng, 1.2, 30))),
        utility=(low, high),
        ratio=log_uniform(rng, 0.1, 10),
        cost=0.0 if rng.random() < 0.15 else typical * log_uniform(rng, 1e-3, 1),
        sigma=typical * log_uniform(rng, 0.01, 3),
        told=float(rng.choice([1, 1, 1, 0.25, 4])),
        reward=str(rng.choice(["additive", "additive", "per-play"])),
        noise=str(rng.choice(["gaussian", "gaussian", "uniform", "student-t"])),
        horizon=round(log_uniform(rng, 300, 10_000)),
    )


def mean_regret(policy: str, family: Family, seeds: int) -> float:
    """Infinite for a policy that does not apply to every instance."""
    with contextlib.suppress(capbench.NotApplicable):
        trials = [
            capbench.simulate(policy, family.instance(seed), horizon=family.horizon, seed=seed)
            for seed in range(seeds)
        ]
        return float(np.mean([trial.regret for trial in trials]))
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--families", type=int, default=300)
    parser.add_argument("--first", type=int, default=100_000, help="the first family's number")
    parser.add_argument("--seeds", type=int, default=5, help="instances of each family")
    parser.add_argument("--worst", type=int, default=15, help="how many families to list")
    options = parser.parse_args()

    rows = []
    for number in range(options.first, options.first + options.families):
        family = draw_family(number)
        ours = mean_regret("cap-ts", family, options.seeds)
        best, rival = min((mean_regret(name, family, options.seeds), name) for name in RIVALS)
        ratio = 1.0 if ours == best else ours / best if best else math.inf
        rows.append((ratio, ours, best, rival, family))

    ratios = np.array([row[0] for row in rows])
    print(f"families: {len(rows)}; median ratio: {np.median(ratios):.3f}")
    print(f"first: {(ratios <= 1).sum()}; at most 1.5 times the best: {(ratios <= 1.5).sum()}")
    for ratio, ours, best, rival, family in sorted(rows, key=lambda row: -row[0])[: options.worst]:
        print(f"{ratio:6.2f}  cap-ts {ours:.3g}, {rival} {best:.3g}  {family}")


if __name__ == "__main__":
    main()
