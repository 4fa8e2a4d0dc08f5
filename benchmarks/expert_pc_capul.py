"""`pc-capul` as an expert would write it in NumPy: the baseline of our headline speed.

All seeds of a chunk are in one array, and it stops once all have converged. With `leaving`, each
seed leaves the array as soon as it has. It draws its own instances and noise,
and keeps only regrets.
"""

import numpy as np


def expert_trials(count: int, leaving: bool, chunk: int) -> np.ndarray:
    """The regrets of `count` default trials."""
    rng = np.random.default_rng(0)
    return np.concatenate([_chunk(chunk, rng, leaving) for _ in range(count // chunk)])


def _chunk(count, rng, leaving, arms=20, cost=0.1, sigma=0.5, horizon=2000):
    n = np.arange(1, horizon + 1)
    width = sigma * np.sqrt((1 + 1 / n) * 2 * np.log(np.sqrt(n + 1) * horizon) / n)
    width = np.append(np.inf, width)
    m, mu = rng.integers(10, 21, (count, arms)).astype(float), rng.uniform(1, 11, (count, arms))
    plays = np.ceil(11 * m.sum(1) / 10)
    lower, upper = np.ones_like(m), np.repeat(plays[:, None] - arms + 1, arms, 1)
    ues, (ie_plays, ie_reward, ue_reward) = np.zeros(m.shape, int), np.zeros((3, count, arms))
    best, ones = (m * (mu - cost)).sum(1), np.ones(arms)
    regret, lost, seed = np.zeros(count), np.zeros(count), np.arange(count)
    for t in range(horizon):
        extra = upper - lower
        extra *= np.arange(arms) == t if t < arms else 2 * ues < t
        spare = plays - lower @ ones
        if len(short := np.flatnonzero(extra @ ones > spare)):  # the best arms keep their probes
            order = np.argsort(-ie_reward[short] / ie_plays[short], 1)
            rows = short[:, None]
            wanted = extra[rows, order]
            extra[rows, order] = wanted * (wanted.cumsum(1) <= spare[rows])
        united, action = extra > 0, lower + extra
        reward = np.minimum(action, m)
        reward *= mu
        gap = best - reward @ ones + cost * (action @ ones)
        lost += gap
        reward += sigma * rng.standard_normal(m.shape, np.float32)
        ues += united
        from_united = reward * united
        ue_reward += from_united
        ie_reward += reward - from_united
        ie_plays += lower * ~united
        if t < arms:
            continue
        ies = t + 1 - ues
        w_unit = width[ies] * ies
        whole, w_whole = ue_reward / ues * ie_plays, width[ues] * ie_plays
        least = np.ceil((whole - w_whole) / (ie_reward + w_unit))
        low = ie_reward - w_unit
        most = np.floor((whole + w_whole) / np.maximum(low, 1e-9))
        np.minimum(np.maximum(least, lower, out=lower), upper, out=lower)
        np.minimum(upper, np.minimum(most, lower + (plays - lower @ ones)[:, None]), out=upper)
        np.maximum(upper, lower, out=upper)
        if t % 8 == 0 or t == horizon - 1:
            done = ((upper - lower) @ ones == 0) | (t == horizon - 1)
            if not (leaving or done.all()):
                continue
            held = best - (np.minimum(lower, m) * mu - cost * lower) @ ones
            regret[seed[done]] = (lost + held * (horizon - 1 - t))[done]
            if done.all():
                break
            kept = (
                m,
                mu,
                plays,
                lower,
                upper,
                ues,
                ie_plays,
                ie_reward,
                ue_reward,
                best,
                lost,
                seed,
            )
            m, mu, plays, lower, upper, ues, ie_plays, ie_reward, ue_reward, best, lost, seed = (
                array[~done] for array in kept
            )
    return regret
