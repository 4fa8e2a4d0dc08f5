"""The ranges that `capbench tune` searches for each built-in, as a scenario's `tune` gives them.

They stand apart from the policies, so that changing a range gives no policy a new version. The
estimator is left as it is: it is what tells the paper's policy from the earlier ones.
"""

from typing import Any

_DELTA = {"delta": {"loguniform": [1e-4, 0.5]}}

RANGES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("act-inf-cap", "etc-ucb", "orch", "pc-capul", "pc-capul-old"), _DELTA),
    "mp-se-sa": {**_DELTA, "gamma": {"loguniform": [0.01, 10]}},
    "aimd": {
        "weight": {"loguniform": [0.003, 0.8]},
        "deviations": {"uniform": [0.1, 5]},
        "decrease": {"uniform": [0.5, 0.99]},
    },
    "vegas": {
        "alpha": {"integers": [1, 20]},
        "beta": {"integers": [1, 30]},
        "forget": {"loguniform": [1, 3000]},
    },
    "gradient2": {
        "tolerance": {"uniform": [1, 3]},
        "smoothing": {"loguniform": [0.02, 1]},
        "queue": {"loguniform": [0.1, 10]},
        "window": {"choice": [20, 100, 600, 3000, 20_000]},
    },
    "restart": {"every": {"choice": [10, 20, 35, 50, 70, 100, 150, 250, 400, 700, 1000, 3000]}},
}
