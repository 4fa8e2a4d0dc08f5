"""From a load test's table to a scenario: what `capbench fit` does."""
