"""From a load test's table to a scenario: what `capbench fit` does.

It may import `scenario` and what that may, and the style of the plots.
"""

import capbench_tracking.plots  # noqa: F401 (it must be the first to import Matplotlib)
