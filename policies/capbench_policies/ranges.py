"""The ranges that `capbench tune` searches for each built-in, as a scenario's `tune` gives them.

They stand apart from the policies, so that changing a range gives no policy a new version. The
estimator is left as it is: it is what tells the paper's policy from the earlier ones.
"""

from typing import Any

_DELTA = {"delta": {"loguniform": [1e-4, 0.5]}}

RANGES: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("act-inf-cap", "etc-ucb", "orch", "pc-capul", "pc-capul-old"), _DELTA),
    "mp-se-sa": {**_DELTA, "gamma": {"loguniform": [0.01, 10]}},
}
