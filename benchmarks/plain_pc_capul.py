"""`pc-capul` as a plain NumPy loop, one step a round: the baseline, and a second implementation."""

import numpy as np


def plain_trial(capacity, utility, plays, cost, sigma, horizon, rng) -> float:
    """The regret of one trial with the `tight` estimator."""
    m, mu = np.array(capacity), np.array(utility)
    arms, delta = len(m), min(2 / horizon, 0.5)
    lower, upper = np.ones(arms, int), np.full(arms, plays - arms + 1)
    ies, ues, ie_plays, ie_reward, ue_reward = np.zeros((5, arms))
    best = (m * (mu - cost)).sum()

    def phi(n):
        return np.sqrt((1 + 1 / n) * 2 * np.log(2 * np.sqrt(n + 1) / delta) / n)

    regret = 0.0
    for t in range(horizon):
        is_open = lower < upper
        learning = is_open.any()
        action = lower
        if learning:
            united = is_open & (np.arange(arms) == t if t < arms else ies > ues)
            action = np.where(united, upper, lower)
            if action.sum() > plays:
                for arm in np.argsort(ie_reward / ie_plays, kind="stable"):
                    if action.sum() > plays:
                        action[arm], united[arm] = lower[arm], False
        mean = np.minimum(action, m) * mu
        reward = mean + sigma * rng.standard_normal(arms)
        regret += best - (mean - cost * action).sum()
        if not learning:
            continue
        ies += ~united
        ues += united
        ie_plays += action * ~united
        ie_reward += reward * ~united
        ue_reward += reward * united
        if t < arms:
            continue
        unit, whole = ie_reward / ie_plays, ue_reward / ues
        w_unit, w_whole = sigma * phi(ies) * ies / ie_plays, sigma * phi(ues)
        least = np.ceil((whole - w_whole) / (unit + w_unit))
        most = np.floor((whole + w_whole) / (unit - w_unit))
        lower = np.where(unit + w_unit > 0, np.clip(least, lower, upper), lower).astype(int)
        upper = np.where(unit - w_unit > 0, np.clip(most, lower, upper), upper).astype(int)
        upper = np.maximum(lower, np.minimum(upper, plays - lower.sum() + lower))
    return regret
