"""From a load test's table to a scenario: what `capbench fit` does."""

import capbench_tracking.plots  # noqa: F401 (it must be the first to import Matplotlib)
